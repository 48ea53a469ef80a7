use std::process::Command;

use clap::ValueEnum;
use leveret_benches::driver::{Job, Measurement, Scenario, median};
use leveret_benches::{Count, CountingBroker, Pace, Supply, leveret};

#[tokio::test]
async fn each_scenario_moves_exactly_its_messages() {
    use Scenario::*;
    let (all, none) = (Count { messages: 1234, bytes: 123_400 }, Count::default());
    for &scenario in Scenario::value_variants() {
        let broker = CountingBroker::start(0, Supply::default(), Pace::Eager).unwrap();
        let spent = leveret::run(Job::new(scenario, &broker.url(), 100, 1234)).await.unwrap();
        let expected = match scenario {
            Publish | PublishLoop | PublishTasks | Latency => (all, none),
            Consume | ConsumeLoop | DrainPlain | DrainFile | DrainNull => (none, all),
            Pipeline => (all, all),
            Decode => (none, none),
        };
        assert_eq!((broker.tally().published, broker.tally().acked), expected, "{scenario}");
        assert_eq!(spent.median_seconds.is_some(), matches!(scenario, Latency | Decode));
    }
}

#[test]
fn only_the_counting_build_reports_allocations() {
    let allocations = |driver| {
        let output = Command::new(driver).args(["consume", "--count", "10"]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice::<Measurement>(&output.stdout).unwrap().allocations
    };
    assert_eq!(allocations(env!("CARGO_BIN_EXE_leveret-driver")), None);
    assert!(allocations(env!("CARGO_BIN_EXE_leveret-allocations")) > Some(0));
}

#[test]
fn a_median_is_the_middle() {
    assert_eq!(median(vec![9.0, 1.0, 2.0]), Some(2.0));
    assert_eq!(median(vec![9.0, 1.0, 2.0, 3.0]), Some(2.5));
    assert_eq!(median(vec![]), None);
}
