use std::{env, fs, process};

use anyhow::Result;
use clap::Parser;
use leveret_broker::Broker;

use crate::report::Report;
use crate::{Cli, failure};

async fn conformance(args: &[&str]) -> Result<()> {
    let cli = Cli::try_parse_from([&["leveret", "conformance"], args].concat())?;
    cli.command.run(&mut Report::new(None)?).await
}

#[tokio::test]
async fn a_deviation_fails_only_with_strict_and_the_files_are_written_either_way() {
    let broker = Broker::start().await.unwrap();
    let stem = env::temp_dir().join(format!("leveret-conformance.{}", process::id()));
    let [json, xml] = ["json", "xml"].map(|kind| format!("{}.{kind}", stem.display()));
    let url = broker.url();
    let args = ["broker", "-u", &url, "--filter", "removal.delete-missing"];

    for (strict, failures) in [(&[][..], 0), (&["--strict"], 1)] {
        let files = ["--json", &json, "--junit", &xml];
        let result = conformance(&[&args, &files[..], strict].concat()).await;
        let [json, xml] = [&json, &xml].map(|path| {
            let text = fs::read_to_string(path).unwrap();
            fs::remove_file(path).unwrap();
            text
        });
        assert_eq!(result.is_err(), failures > 0);
        assert!(json.contains(&format!("\"failed\": {failures}")), "{json}");
        assert!(xml.contains(&format!("failures=\"{failures}\"")), "{xml}");
    }
}

#[tokio::test]
async fn a_report_that_cannot_be_written_is_an_error_before_the_command_starts() {
    let args = ["client", "--junit", "/no/such/folder/a.xml", "--", "/no/such/program"];
    let error = conformance(&args).await.unwrap_err();
    assert_eq!(error.to_string(), "cannot create /no/such/folder/a.xml");
}

#[tokio::test]
async fn a_command_that_cannot_start_is_named() {
    let error = conformance(&["client", "--", "/no/such/program", "--flag"]).await.unwrap_err();
    assert!(error.to_string().contains("/no/such/program"), "{error}");
}

#[tokio::test]
async fn a_bad_url_or_filter_is_bad_usage() {
    let url = ["broker", "--url", "amqp://a:hunter2@127.0.0.1:port"];
    for args in [&url[..], &["client", "--filter", "no-such-case", "--", "/no/such/program"]] {
        let error = conformance(args).await.unwrap_err();
        assert_eq!(failure::exit_status(&error), 2, "{error}");
        assert!(!error.to_string().contains("hunter2"));
    }
}
