//! The enumerator, and readers that share a queue.

use leveret_connector::conn::{Connection, StreamOffset};
use leveret_connector::{
    Context, Enumerator, RabbitReader, RabbitSource, Reader, Source, Split, State,
};

use crate::support::*;

async fn open(rig: &Rig, enumerator: &mut Enumerator) -> RabbitReader {
    // Splits travel as text, and bring their own settings.
    let sent = State::new(Split::to_state(&enumerator.assign()).as_str());
    rig.source().open_splits(Split::held_in(&sent).unwrap(), Context::default()).await.unwrap()
}

/// Has each reader commit what it can get, until none gets any.
async fn finish(readers: &mut [RabbitReader]) -> Vec<String> {
    let mut read = Vec::new();
    for id in 10.. {
        let before = read.len();
        for reader in &mut *readers {
            read.extend(bodies(&drain(reader).await));
            reader.barrier(id);
            reader.committer().commit(id);
        }
        if read.len() == before {
            break;
        }
    }
    read
}

fn stream_at(offset: u64) -> RabbitSource {
    let broker = Connection::builder("amqp://ann:secret@broker.invalid");
    RabbitSource::new(broker, "log").stream_offset(StreamOffset::At(offset))
}

#[tokio::test(start_paused = true)]
async fn parallelism_is_the_number_of_consumers_each_with_its_own_window() {
    let rig = Rig::holding(100).await;
    for (source, consumers) in [(rig.source(), 1), (rig.source().parallelism(4), 4)] {
        let reader = reader(source.prefetch(5)).await;
        assert_eq!(
            (rig.counts().await.1, rig.queue(JOBS).unwrap().consumers()),
            (5 * consumers, consumers)
        );
        reader.close().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn four_readers_share_a_queue_and_killing_one_loses_nothing() {
    let rig = Rig::holding(200).await;
    let (mut enumerator, mut readers) = (rig.source().prefetch(10).enumerator(), Vec::new());
    for _ in 0..4 {
        readers.push(open(&rig, &mut enumerator).await);
    }
    let mut doomed = readers.remove(0);
    assert_eq!(drain(&mut doomed).await.len(), 10);
    enumerator.take_back(Split::held_in(&doomed.barrier(1)).unwrap());
    let mut read = finish(&mut readers).await;
    assert_eq!((read.len(), rig.counts().await), (190, (0, 10)));

    drop(doomed);
    readers.push(open(&rig, &mut enumerator).await);
    read.extend(finish(&mut readers).await);
    assert_eq!((read.len(), distinct(read), rig.counts().await), (200, numbers(0..200), (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_job_is_restored_at_another_parallelism() {
    for (before, after) in [(3, 1), (1, 3)] {
        let rig = Rig::holding(50).await;
        let mut enumerator = rig.source().prefetch(5).enumerator();
        let (mut read, mut states) = (Vec::new(), Vec::new());
        for _ in 0..before {
            let mut reader = open(&rig, &mut enumerator).await;
            read.extend(bodies(&drain(&mut reader).await));
            states.push(reader.barrier(1));
            reader.committer().commit(1);
            assert_eq!(drain(&mut reader).await.len(), 5);
        }

        let (mut restored, mut readers) =
            (Enumerator::restore(&enumerator.state()).unwrap(), Vec::new());
        states.iter().for_each(|state| restored.take_back(Split::held_in(state).unwrap()));
        for _ in 0..after {
            readers.push(open(&rig, &mut restored).await);
        }
        assert_eq!(rig.counts().await.1, 5 * after);
        read.extend(finish(&mut readers).await);
        assert_eq!((read.len(), distinct(read)), (50, numbers(0..50)));
    }
}

#[test]
fn each_reader_gets_a_split_of_each_queue_and_no_state_holds_a_password() {
    let mut enumerator = stream_at(0).and_queue("other").enumerator();
    for _ in 0..3 {
        let splits = enumerator.assign();
        assert_eq!(splits.iter().map(Split::queue).collect::<Vec<_>>(), ["log", "other"]);
        assert!(!Split::to_state(&splits).as_str().contains("secret"));
    }
    assert!(!enumerator.state().as_str().contains("secret"));
}

#[test]
fn the_offset_of_a_streams_leading_split_goes_to_the_next_reader() {
    let mut advanced = stream_at(100).enumerator();
    let (leading, idle) = (advanced.assign(), advanced.assign());
    let mut enumerator = stream_at(0).enumerator();
    let mut assign_after = |splits| {
        enumerator.take_back(splits);
        enumerator.assign()[0].stream_offset()
    };
    assert_eq!(assign_after(idle), Some(StreamOffset::At(0)));
    assert_eq!(assign_after(leading), Some(StreamOffset::At(100)));
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_with_the_offset_of_another_stream_is_refused() {
    let state = Split::to_state(&stream_at(100).enumerator().assign());
    let opened = Rig::new().await.source().open(Context::default().durable(Some(state))).await;
    assert_fails(opened, "it holds an offset of \"log\", which this job does not read");
}

#[test]
fn a_state_that_is_cut_short_altered_or_of_another_kind_is_refused() {
    let state = stream_at(0).enumerator().state();
    let restore = |text: &str| Enumerator::restore(&State::new(text));
    let text = state.as_str();
    (0..text.len()).for_each(|end| assert_fails(restore(&text[..end]), "is not valid"));
    assert_fails(Split::held_in(&state), "the state of the queue enumerator");
    assert_fails(restore(&text.replace("\"version\":1", "\"version\":2")), "a newer Leveret");
    assert_fails(restore(&text.replace("256", "0")), "a prefetch of 0");
    assert_fails(restore(&text.replace("\"at\"", "\"\\u001b\"")), "`\\u{1b}`");
}
