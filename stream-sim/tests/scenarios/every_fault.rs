//! Every fault that passes at every packet of a short job, and then every pair, at the default settings.

use std::task::Poll;

use ilp_stream_sim::{
    Action, Reach,
    stream::{
        Config, Error, Order, RateFloor, Report,
        packet::{AmountTooLarge, ErrorCode},
    },
};

use crate::story::*;

/// The first three may leave money in doubt.
const FAULTS: [fn() -> Action; 15] = [
    || Action::Lose,
    || Action::LoseReply,
    || Action::BreakLink,
    || Action::Expire,
    || Action::NotSent,
    || Action::Delay(secs(25)),
    || Action::DelayReply(secs(5)),
    || Action::DuplicateReply(millis(30)),
    || reject(ErrorCode::T00_INTERNAL_ERROR),
    || reject(ErrorCode::T04_INSUFFICIENT_LIQUIDITY),
    || reject(ErrorCode::T05_RATE_LIMITED),
    || reject(ErrorCode::R00_TRANSFER_TIMED_OUT),
    || reject(ErrorCode::F99_APPLICATION_ERROR),
    || reject(ErrorCode::F08_AMOUNT_TOO_LARGE),
    || Action::Reject(AmountTooLarge { received: 1000, maximum: 1 }.into()),
];
const HIDING_FAULTS: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Job {
    Send,
    SendUnprobed,
    Deliver,
    Stream,
}

/// The number of a packet, and the index of its fault.
type Strike = (u64, usize);

/// Runs the job, checks it, and gives the number of Prepares that it took.
fn run((job, limit): (Job, u64), strikes: &[Strike]) -> u64 {
    let mut story =
        Story::across_assets(hop().rate(ratio("0.9")).max_packet(limit), takes_anything());
    let planned = strikes.to_vec();
    story.intercept(move |it| {
        planned
            .iter()
            .find(|(at, _)| *at == it.number())
            .map_or(Action::Pass, |&(_, fault)| FAULTS[fault]())
    });
    let config = Config::new().rate_floor(RateFloor::Price(ratio("0.9")));
    let report = match job {
        Job::Send => story.order(config, Order::send(2500)),
        Job::SendUnprobed => story.order(
            config,
            Order::send(2500).rate_floor(RateFloor::Exact(ratio("0.891"))).no_probe(),
        ),
        Job::Deliver => story.order(config, Order::deliver(2250)),
        Job::Stream => write_and_pay(&mut story, config, strikes),
    };
    let (totals, may_doubt) =
        (report.totals(), strikes.iter().any(|&(_, fault)| fault < HIDING_FAULTS));
    let is_right = match (report.error(), job) {
        (None, Job::Deliver) => totals.delivered == 2250 && story.delivered() == 2250,
        (None, _) => totals.sent == 2500 && story.delivered() == totals.delivered.into(),
        (Some(Error::InDoubt), Job::Deliver) => may_doubt && story.delivered() <= 2250,
        (Some(Error::InDoubt), _) => may_doubt && totals.sent + totals.in_doubt == 2500,
        (Some(_), _) => false,
    };
    assert!(is_right, "{job:?} within {limit} under {strikes:?}: {report:?}");
    story.seen().len() as u64
}

fn write_and_pay(story: &mut Story, config: Config, strikes: &[Strike]) -> Report {
    let client = story.client(config, Reach::Addressed);
    story.write(client, STREAM, b"hello");
    let call = story.at(client).pay(STREAM, 2500).unwrap();
    let now = story.network.now();
    story.at(client).close(now);
    let report = story.finish(client, call);
    story.run(secs(200));
    let read = story.read.remove(&STREAM);
    assert_eq!(
        (read, story.at(client).outcome()),
        (Some(b"hello".to_vec()), Poll::Ready(Ok(()))),
        "{strikes:?}"
    );
    report
}

fn strikes(packets: std::ops::Range<u64>) -> impl Iterator<Item = Strike> {
    packets.flat_map(|at| (0..FAULTS.len()).map(move |fault| (at, fault)))
}

/// Each job with the path's limit: for three packets, and for one.
const JOBS: [(Job, u64); 6] = [
    (Job::Send, 1000),
    (Job::Deliver, 1000),
    (Job::Stream, 1000),
    (Job::Send, 2500),
    (Job::SendUnprobed, 2500),
    (Job::Deliver, 2500),
];

#[test]
fn any_one_fault_is_outlasted() {
    for job in JOBS {
        let packets = run(job, &[]);
        assert!(packets > 2500u64.div_ceil(job.1));
        strikes(0..packets).for_each(|strike| assert!(run(job, &[strike]) > 0));
    }
}

#[test]
#[ignore = "runs some 100,000 jobs"]
fn any_two_faults_are_outlasted() {
    for job in JOBS {
        for first in strikes(0..run(job, &[])) {
            for second in strikes(first.0 + 1..run(job, &[first])) {
                run(job, &[first, second]);
            }
        }
    }
}
