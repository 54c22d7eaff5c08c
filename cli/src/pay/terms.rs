//! The flags that `pay` and `quote` share, and the order that they make.

use ilp_stream_tokio::{Client, Goal, Order, RateFloor, Ratio, ReceiptKey};

use crate::{
    amount::Amount,
    destination::{DestinationArgs, Receiver},
    failure::Failure,
    input,
    link::LinkArgs,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    goal: GoalArgs,
    #[command(flatten)]
    destination: DestinationArgs,
    /// Ask the receiver for signed receipts, and verify the last. Needs SPSP
    #[arg(long)]
    pub(super) receipts: bool,
    #[command(flatten)]
    floor: FloorArgs,
    /// How far below par or --price the rate may be, as 0.01 or 1%
    #[arg(long, value_name = "F", default_value = "0.01", value_parser = input::share)]
    #[arg(help_heading = "Exchange rate")]
    slippage: Ratio,
    #[command(flatten)]
    link: LinkArgs,
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
struct GoalArgs {
    /// Send exactly this: base units (1250), or a decimal with our asset's code (12.50USD)
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true)]
    send: Option<Amount>,
    /// Deliver this, in the receiver's asset
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true)]
    deliver: Option<Amount>,
}

#[derive(Debug, clap::Args)]
#[group(multiple = false)]
struct FloorArgs {
    /// What one whole unit of our asset is worth in the receiver's
    #[arg(long, value_name = "F", value_parser = input::positive_ratio)]
    #[arg(help_heading = "Exchange rate")]
    price: Option<Ratio>,
    /// The fewest of the receiver's base units for each of ours. No slippage applies
    #[arg(long, value_name = "F", value_parser = input::positive_ratio)]
    #[arg(help_heading = "Exchange rate")]
    min_rate: Option<Ratio>,
    /// Accept whatever rate the path gives
    #[arg(long, help_heading = "Exchange rate")]
    any_rate: bool,
}

/// Everything that comes before money moves.
pub(super) struct Prepared {
    pub(super) client: Client,
    pub(super) receiver: Receiver,
    pub(super) goal: Goal,
    pub(super) order: Order,
}

impl Args {
    pub(super) async fn prepare(&self, receipts: Option<&ReceiptKey>) -> Result<Prepared, Failure> {
        let destination = self.destination.parse()?;
        let amount = self.goal.send.as_ref().or(self.goal.deliver.as_ref());
        let amount = amount.filter(|amount| !amount.is_zero());
        let amount = amount.ok_or_else(|| Failure::usage("the amount must be more than zero"))?;
        let receiver = destination.resolve(&self.link, receipts).await?;
        let client = self.link.open(self.destination.config()).await?.client;

        let mut receiver_asset = None;
        let goal = match amount {
            _ if self.goal.send.is_some() => Goal::Send(amount.in_base_units(client.asset())?),
            Amount::BaseUnits(units) => Goal::Deliver(*units),
            Amount::Real { .. } => {
                let inquiry = Order::deliver(1).rate_floor(RateFloor::Probed);
                let quote = client.quote(&receiver.credentials, inquiry).await?;
                let asset = quote.receiver_asset().ok_or_else(|| {
                    Failure::new("the receiver did not name its asset")
                        .hint("give --deliver in its base units")
                })?;
                Goal::Deliver(amount.in_base_units(receiver_asset.insert(asset.clone()))?)
            }
        };
        let mut order = Order::from(goal).rate_floor(self.floor.floor()).slippage(self.slippage);
        if let Some(asset) = receiver_asset {
            // The amount was read in this asset, so no other will do.
            order = order.receiver_asset(asset);
        }
        Ok(Prepared { client, receiver, goal, order })
    }
}

impl FloorArgs {
    fn floor(&self) -> RateFloor {
        let given = self.price.map(RateFloor::Price).or(self.min_rate.map(RateFloor::Exact));
        given.unwrap_or(if self.any_rate { RateFloor::Any } else { RateFloor::Par })
    }
}
