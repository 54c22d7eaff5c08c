mod planner;

use alloc::vec;

use super::{fit::Fit, terms::Span, *};
use crate::{
    Instant, Ratio,
    send::path::tests::{Chain, sampled},
};

fn plan(chain: &mut Chain, floor: &str, amount: u64) -> Result<Vec<(u64, u64)>, Obstacle> {
    let (mut planner, floor) = (Planner::default(), floor.parse::<Ratio>().unwrap());
    let demand = Demand { amount, rounding: Rounding::LastPacket, is_awaiting_replies: false };
    let split = chain.run(&mut Path::default(), Instant::START, |path, rate| {
        planner.split(path, Terms { rate, floor, patience: Duration::MAX }, demand).cloned()
    })?;
    Ok(fixtures::runs(&split))
}

#[test]
fn a_whole_rate_needs_no_probe_beyond_the_survey() {
    let mut chain = Chain::new(&["1"], 1000);
    assert_eq!(plan(&mut chain, "0.99", 1_000_000_100).unwrap(), [(1000, 999_999), (550, 2)]);
    assert_eq!(chain.rounds, 1);
}

#[test]
fn the_models_split_is_checked_in_one_round() {
    let mut chain = Chain::new(&["0.9137"], 1_000_000);
    let runs = plan(&mut chain, "0.9136", 2_345_678).unwrap();
    assert_eq!(runs.iter().map(|(amount, count)| amount * count).sum::<u64>(), 2_345_678);
    assert!(runs.len() <= 3 && chain.rounds <= 2, "{runs:?} in {} rounds", chain.rounds);
}

#[test]
fn behind_a_coarse_connector_only_amounts_at_its_steps_are_used() {
    for amount in [700, 704, 1300, 2010] {
        let mut chain = Chain::new(&["0.01", "1000"], 350);
        let runs = plan(&mut chain, "9.9", amount).unwrap();
        assert_eq!(runs.iter().map(|(amount, count)| amount * count).sum::<u64>(), amount);
        assert!(
            runs.iter().all(|&(amount, _)| amount <= 350 && amount % 100 <= amount / 100),
            "{runs:?}"
        );
    }
    let refusal = plan(&mut Chain::new(&["0.01", "1000"], 350), "9.9", 740).unwrap_err();
    assert!(
        matches!(
            refusal,
            Obstacle::Impossible(Error::PacketLimitTooLow { max_packet: 350, nearest: Some(707) })
        ),
        "{refusal:?}"
    );
}

#[test]
fn a_rate_that_is_plainly_too_low_is_refused_in_a_few_rounds() {
    for (rates, limit) in [(&["0.9"][..], u64::MAX), (&["0.9"], 5000), (&["0.009", "100"], 500_000)]
    {
        let mut chain = Chain::new(rates, limit);
        let refusal = plan(&mut chain, "0.99", 10_000_000);
        assert!(
            matches!(refusal, Err(Obstacle::Impossible(Error::RateTooLow { .. }))),
            "{refusal:?}"
        );
        assert!(chain.rounds <= 6, "{} rounds for {rates:?}", chain.rounds);
    }
}

#[test]
fn a_fit_uses_a_second_size_only_where_it_must() {
    let spans = [Span { least: 7, most: 7 }, Span { least: 5, most: 5 }];
    let runs =
        |total| Fit::nearest(total, u64::MAX, &spans, &spans).map(|fit| (fit.total, fit.runs()));
    let run = |amount, count| Run { amount, count };
    assert_eq!(runs(26), Some((26, vec![run(7, 3), run(5, 1)])));
    assert_eq!(runs(29), Some((29, vec![run(7, 2), run(5, 2), run(5, 1)])));
    assert_eq!(runs(13).map(|(total, _)| total), Some(14));
    assert_eq!(Fit::nearest(13, 13, &spans, &spans).map(|fit| fit.total), Some(12));
    assert!(Fit::nearest(13, 4, &spans, &spans).is_none());
}

#[test]
fn a_fit_gives_what_is_over_to_its_last_packets() {
    let spans = [Span { least: 100, most: 102 }];
    let runs = Fit::nearest(505, u64::MAX, &spans, &spans).unwrap().runs();
    assert_eq!(runs, [(101, 3), (100, 1), (102, 1)].map(|(amount, count)| Run { amount, count }));
}

#[test]
fn a_packet_that_comes_back_rejoins_its_split_and_the_last_stays_last() {
    let [main, other] = [10, 7].map(|amount| Portion::strict(amount, Ratio::ONE));
    let last = Portion { amount: 3, minimum: 2, rounds_down: true };
    let mut split = Split::default();
    split.push(main, 2);
    assert!(!split.take(other) && split.take(main));
    [last, other, main].into_iter().for_each(|portion| split.put_back(portion));
    let order = core::iter::from_fn(|| split.next().filter(|&next| split.take(next)));
    assert_eq!(order.collect::<Vec<_>>(), [other, main, main, last]);
}

#[test]
fn a_split_is_dropped_once_its_next_packet_is_known_to_fall_short() {
    let (mut planner, mut path, floor) = (Planner::default(), Path::default(), Ratio::percent(99));
    let demand =
        Demand { amount: 5000, rounding: Rounding::LastPacket, is_awaiting_replies: false };
    let mut chain = Chain::new(&["1"], 1000);
    let mut plan = |chain: &mut Chain, path: &mut Path| {
        chain.run(path, Instant::START, |path, rate| {
            planner.split(path, Terms { rate, floor, patience: Duration::MAX }, demand).map(drop)
        })
    };
    assert!(plan(&mut chain, &mut path).is_ok());
    chain.rates = vec![Ratio::percent(90)];
    path.probe(vec![1000]);
    let refusal = plan(&mut chain, &mut path);
    assert!(matches!(refusal, Err(Obstacle::Impossible(Error::RateTooLow { .. }))), "{refusal:?}");
}

#[test]
fn a_path_that_delivers_nothing_is_blamed_on_its_limit_only_if_it_has_one() {
    let refusal = |limit| plan(&mut Chain::new(&["0"], limit), "0.99", 1000);
    assert!(matches!(refusal(u64::MAX), Err(Obstacle::Impossible(Error::RateTooLow { .. }))));
    assert!(matches!(refusal(50), Err(Obstacle::Impossible(Error::PacketLimitTooLow { .. }))));
}

#[test]
fn a_search_that_finds_nothing_ends_within_its_rounds() {
    let mut longest = 0;
    for amount in (9_300..40_000).step_by(997) {
        let mut chain = Chain::new(&["0.00998", "0.999", "10000"], 9218);
        if plan(&mut chain, "99.1", amount).is_err() {
            longest = longest.max(chain.rounds);
        }
    }
    assert!((1..=MAX_ROUNDS + 4).contains(&longest), "{longest} rounds");
}

#[test]
fn a_search_starts_over_when_far_larger_packets_turn_out_to_pass() {
    let mut chain = Chain::new(&["1/7", "5/4", "1/38"], 999);
    chain.states_limit = false;
    let (mut planner, floor) = (Planner::default(), Ratio::of(495, 106_400));
    let demand =
        Demand { amount: 88_759_058, rounding: Rounding::LastPacket, is_awaiting_replies: false };
    let mut path = Path::default();
    let mut plan = |path: &mut Path, rate| {
        let terms = Terms { rate, floor, patience: Duration::MAX };
        planner.split(path, terms, demand).map(Split::packet_count)
    };
    let first = chain.run(&mut path, Instant::START, |path, rate| Ok(plan(path, rate))).unwrap();
    assert!(matches!(first, Err(Obstacle::Probing)), "{first:?}");
    chain.limit = u64::MAX;
    path.probe(vec![859, 837, 100_000_000]);
    assert_eq!(chain.run(&mut path, Instant::START, plan).unwrap(), 1);
}

#[test]
fn a_guess_follows_the_rate_as_it_is_now() {
    let (mut planner, floor) = (Planner::default(), Ratio::ZERO);
    let demand = Demand { amount: 1000, rounding: Rounding::Never, is_awaiting_replies: false };
    let guesses = ["1/30", "1/40"].map(|rate| {
        let guess =
            Chain::new(&[rate], 100).run(&mut Path::default(), Instant::START, |path, rate| {
                Ok(planner.guess(path, Terms { rate, floor, patience: Duration::MAX }, demand))
            });
        guess.unwrap().map(|portion| portion.amount)
    });
    assert_eq!(guesses, [Some(90), Some(80)]);
}

#[test]
fn the_ceiling_on_a_rate_allows_for_a_whole_step_where_samples_share_one() {
    let path = sampled(&[(150, 1000), (199, 1000), (299, 2000)]);
    assert!(rate_ceiling(&path) >= Some(10.into()));
}

#[test]
fn the_most_that_fits_a_room_need_not_be_made_of_sampled_packets() {
    let path = sampled(&[(10, 9), (1000, 900)]);
    let (rate, floor) = (path.curve().rate().unwrap(), Ratio::percent(85));
    let terms = Terms { rate, floor, patience: Duration::MAX };
    let search = Search::new(&path, terms, 1000, Rounding::Never);
    assert_eq!(search.explain_room(&path, terms, 256).nearest_amount(), Some(95));
}
