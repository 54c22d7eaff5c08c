//! The flags that `pay` and `quote` share, and the order that they make.

use ilp_stream_tokio::{Asset, Client, Goal, Order, RateFloor, Ratio, ReceiptKey, rng};

use crate::{
    amount::Amount,
    destination::{DestinationArgs, Receiver},
    failure::Failure,
    input,
    link::LinkArgs,
    output::Output,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    goal: GoalArgs,
    #[command(flatten)]
    pub(super) destination: DestinationArgs,
    /// Ask the receiver for signed receipts by SPSP, and verify the highest
    ///
    /// A receiver that offers none is not paid. A receipt that is then missing or forged gets a
    /// warning, and the exit code stays 0, since the money has moved.
    #[arg(long)]
    receipts: bool,
    /// The most of one payment that awaits a reply, in our asset. It bounds what a kill leaves in doubt
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true, value_parser = positive)]
    max_in_flight: Option<Amount>,
    #[command(flatten)]
    pub(super) terms: Terms,
    #[command(flatten)]
    pub(super) link: LinkArgs,
    #[arg(skip)]
    pub(super) trusts_receiver: bool,
}

/// What an order has beside its amount. A row of a batch file may change them for itself.
#[derive(Clone, Debug, clap::Args)]
pub(super) struct Terms {
    /// The asset that the receiver must have, as Open Payments gives it. With another, no money moves
    #[arg(long, value_name = "CODE:SCALE", value_parser = input::asset)]
    pub(super) receiver_asset: Option<Asset>,
    /// Send no more than this in all, in our asset, whatever the rate floor allows
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true, value_parser = positive)]
    max_send: Option<Amount>,
    /// Text for the receiver, of at most 2,048 bytes. It goes with each run's first packet with money
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = input::memo)]
    pub(super) memo: Option<String>,
    #[command(flatten)]
    pub(super) floor: FloorArgs,
    /// How far below par or --price the rate may be, as 0.01 or 1%
    #[arg(long, value_name = "F", default_value = "0.01", value_parser = input::share)]
    #[arg(help_heading = "Exchange rate")]
    slippage: Ratio,
    #[arg(skip)]
    skips_probes: bool,
}

#[derive(Debug, clap::Args)]
#[group(id = "goal", required = true, multiple = false)]
struct GoalArgs {
    /// Send exactly this: base units (1250), or a decimal with our asset's code (12.50USD)
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true)]
    send: Option<Amount>,
    /// Deliver this, in the receiver's asset
    ///
    /// If no amount converts to it exactly, a little more arrives: less than what the last base unit
    /// that was sent brought.
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true)]
    deliver: Option<Amount>,
}

#[derive(Clone, Debug, clap::Args)]
#[group(multiple = false)]
pub(super) struct FloorArgs {
    /// What one whole unit of our asset is worth in the receiver's
    #[arg(long, value_name = "F", value_parser = input::positive_ratio)]
    #[arg(help_heading = "Exchange rate")]
    pub(super) price: Option<Ratio>,
    /// The fewest of the receiver's base units for each of ours. No slippage applies
    #[arg(long, value_name = "F", value_parser = input::positive_ratio)]
    #[arg(help_heading = "Exchange rate")]
    min_rate: Option<Ratio>,
    /// Accept whatever rate the path gives. --deliver still keeps to the first rate, less the slippage
    #[arg(long, help_heading = "Exchange rate")]
    any_rate: bool,
}

fn positive(text: &str) -> Result<Amount, &'static str> {
    Some(text.parse::<Amount>()?).filter(|it| !it.is_zero()).ok_or("it must be more than zero")
}

/// An order whose amounts may still be in whole units.
#[derive(Clone, Debug)]
pub(super) struct Request {
    pub(super) is_delivery: bool,
    pub(super) amount: Amount,
    pub(super) terms: Terms,
}

/// Everything that comes before money moves.
pub(super) struct Prepared {
    pub(super) client: Client,
    pub(super) receiver: Receiver,
    pub(super) order: Order,
}

impl Args {
    /// Fails unless the floor is known before the receiver has answered.
    ///
    /// A packet's minimum names no asset, so a receiver takes it in whichever it has. An asset that
    /// was asked for can therefore be checked only by an answer that comes before the money.
    pub(super) fn without_probes(mut self, output: Output) -> Result<Self, Failure> {
        if self.terms.receiver_asset.is_some() {
            output.note("note: --receiver-asset is checked before money moves, so this probes despite --no-probe");
            return Ok(self);
        }
        if self.terms.floor.needs_an_answer() {
            return Err(Failure::usage("--no-probe needs a floor that is known before any answer")
                .hint("give --min-rate or --any-rate, or leave out --no-probe"));
        }
        self.terms.skips_probes = true;
        Ok(self)
    }

    pub(super) fn request(&self) -> Result<Request, Failure> {
        let amount = self.goal.send.clone().or(self.goal.deliver.clone());
        let amount = amount.filter(|amount| !amount.is_zero());
        let amount = amount.ok_or_else(|| Failure::usage("the amount must be more than zero"))?;
        Ok(Request { is_delivery: self.goal.send.is_none(), amount, terms: self.terms.clone() })
    }

    /// A new key, if receipts were asked for.
    pub(super) fn receipt_key(&self) -> Option<ReceiptKey> {
        self.receipts.then(|| ReceiptKey::generate(&mut rng()))
    }

    /// Opens the link.
    pub(super) async fn open(&self) -> Result<Client, Failure> {
        let config = self.destination.config().trust_receiver(self.trusts_receiver);
        let client = self.link.open(config.clone()).await?.client;
        let max_in_flight = cap(self.max_in_flight.as_ref(), client.asset())?;
        Ok(client.with_config(config.max_amount_in_flight(max_in_flight)))
    }

    pub(super) async fn prepare(&self, receipts: Option<&ReceiptKey>) -> Result<Prepared, Failure> {
        let request = self.request()?;
        let receiver = self.destination.resolve(&self.link, receipts).await?;
        let client = self.open().await?;
        let mut order = request.order(client.asset(), None)?;
        if order.is_none() {
            let inquiry = Order::deliver(1).rate_floor(RateFloor::Probed);
            let quote = client.quote(&receiver.credentials, inquiry).await?;
            order = request.order(client.asset(), quote.receiver_asset())?;
        }
        let order = order.ok_or_else(|| {
            Failure::new("the receiver did not name its asset")
                .hint("give --receiver-asset CODE:SCALE, or --deliver in its base units")
        })?;
        Ok(Prepared { client, receiver, order })
    }
}

impl Request {
    /// The order in base units, unless that takes the receiver's asset and it is not given.
    pub(super) fn order(
        &self,
        ours: &Asset,
        theirs: Option<&Asset>,
    ) -> Result<Option<Order>, Failure> {
        let Self { is_delivery, amount, terms } = self;
        let max_send = cap(terms.max_send.as_ref(), ours)?;
        let theirs = theirs.filter(|_| *is_delivery && amount.code().is_some());
        let theirs = terms.receiver_asset.as_ref().or(theirs);
        let goal = match (is_delivery, amount, theirs) {
            (false, ..) => Goal::Send(amount.in_base_units(ours)?),
            (true, Amount::BaseUnits(units), _) => Goal::Deliver(*units),
            (true, _, Some(theirs)) => Goal::Deliver(
                amount
                    .in_base_units(theirs)
                    .map_err(|failure| failure.hint("a delivery is in the receiver's asset"))?,
            ),
            (true, _, None) => return Ok(None),
        };
        let order = Order::from(goal).rate_floor(terms.floor.floor()).slippage(terms.slippage);
        let order =
            order.max_send(max_send).application_data(terms.memo.clone().unwrap_or_default());
        // It was asked for, or the amount was read in it, so no other will do.
        let order = theirs.into_iter().cloned().fold(order, Order::receiver_asset);
        let skips_probes = terms.skips_probes && !is_delivery && !terms.floor.needs_an_answer();
        Ok(Some(if skips_probes { order.no_probe() } else { order }))
    }
}

fn cap(amount: Option<&Amount>, ours: &Asset) -> Result<u64, Failure> {
    amount.map_or(Ok(u64::MAX), |amount| amount.in_base_units(ours))
}

impl FloorArgs {
    pub(super) fn floor(&self) -> RateFloor {
        let given = self.price.map(RateFloor::Price).or(self.min_rate.map(RateFloor::Exact));
        given.unwrap_or(if self.any_rate { RateFloor::Any } else { RateFloor::Par })
    }

    /// Whether it depends on the receiver's asset.
    fn needs_an_answer(&self) -> bool {
        matches!(self.floor(), RateFloor::Par | RateFloor::Price(_))
    }
}
