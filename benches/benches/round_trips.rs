//! Prints the round trips of our payments beside those of `@interledger/pay`.

use ilp_stream_benches::{
    measure::{Effort, fresh_seed, heading},
    peers::round_trips_of_pay,
    round_trips::Case,
};
use ilp_stream_core::Goal::{Deliver, Send};

fn six_payments() {
    let payments = [
        (Send(1250), "0.9137", u64::MAX),
        (Deliver(1250), "0.9137", u64::MAX),
        (Send(1250), "0.9137", 500),
        (Deliver(1250), "0.9137", 500),
        (Deliver(1_000_000), "148.7", 1000),
        (Deliver(100_000), "0.9137", 1000),
    ];
    let cases = payments.map(|(goal, rate, limit)| Case::at_rate(goal, rate, limit));
    heading(&["Payment", "Rate", "Limit", "Ours", "With the receiver's asset", "pay"]);
    for ((case, theirs), (goal, rate, limit)) in
        cases.iter().zip(round_trips_of_pay(&cases)).zip(payments)
    {
        let told = case.order().receiver_asset(case.assets[1].clone());
        let [ours, told, theirs] = [case.round_trips(case.order()), case.round_trips(told), theirs]
            .map(|it| it.expect("a payment"));
        let limit = if limit == u64::MAX { "none".to_owned() } else { limit.to_string() };
        println!("| {goal:?} | {rate} | {limit} | {ours:.1} | {told:.1} | {theirs:.1} |");
    }
}

fn random_payments(effort: Effort) {
    let first = fresh_seed();
    let cases: Vec<_> = (first..first + effort.pick(2000, 20)).map(Case::draw).collect();
    let ours: Vec<_> = cases.iter().map(|it| it.round_trips(it.order())).collect();
    let theirs = round_trips_of_pay(&cases);
    let both: Vec<_> = ours.iter().zip(&theirs).filter_map(|(a, &b)| a.zip(b)).collect();
    let mean = |of: fn(&(f64, f64)) -> f64| both.iter().map(of).sum::<f64>() / both.len() as f64;
    let (our_mean, their_mean) = (mean(|it| it.0), mean(|it| it.1));
    heading(&["Sender", "Drawn", "Completed", "Mean round trips, where both completed"]);
    for (name, all, mean) in [("Ours", &ours, our_mean), ("pay", &theirs, their_mean)] {
        println!("| {name} | {} | {} | {mean:.2} |", all.len(), all.iter().flatten().count());
    }
    println!("\nOurs take {:.2} of pay's round trips.", our_mean / their_mean);
}

fn main() {
    six_payments();
    random_payments(Effort::from_args());
}
