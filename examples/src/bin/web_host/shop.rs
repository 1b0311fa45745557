//! The commands. They learn who the user is from the run's state, and never from the model.

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use fellow::{
    Context, Registry, State, command,
    policy::{Decision, Invocation},
};

use crate::users::User;

const TIME_TO_DECIDE: Duration = Duration::from_secs(48 * 3600);

struct Order {
    number: u32,
    customer: &'static str,
    item: &'static str,
    dollars: u32,
}

static ORDERS: [Order; 3] = [
    Order {
        number: 1041,
        customer: "Ada",
        item: "Brass lantern",
        dollars: 48,
    },
    Order {
        number: 1042,
        customer: "Ada",
        item: "Teapot",
        dollars: 32,
    },
    Order {
        number: 1043,
        customer: "Grace",
        item: "Wall clock",
        dollars: 65,
    },
];

pub(crate) fn commands() -> Registry {
    let mut registry = fellow::commands![list_orders, refund, remind];
    registry.policy_for("refund", ask_a_manager);
    registry
}

/// The chat goes on while the manager thinks it over.
fn ask_a_manager(call: &Invocation, ctx: &Context) -> Decision {
    let (Some(args), Some(user)) = (call.input::<RefundInput>(), ctx.state::<User>()) else {
        return Decision::deny("a refund needs an order and a customer");
    };
    match args.checked_order(&user) {
        Ok(Order {
            number,
            item,
            dollars,
            ..
        }) => Decision::ask_in_background(format!("Refund order {number} ({item}, ${dollars})?"))
            .expires_in(TIME_TO_DECIDE),
        Err(problem) => Decision::deny(problem),
    }
}

/// Stands for a payment service: a file with the order, the amount and the key of each refund.
#[derive(Clone)]
pub(crate) struct Till(PathBuf);

impl Till {
    pub(crate) fn new(file: PathBuf) -> Self {
        Self(file)
    }

    /// The file, locked against other replicas until it is dropped, and the rest of this order's line.
    fn open(&self, order: u64) -> io::Result<(File, Option<String>)> {
        let file = File::options()
            .read(true)
            .create(true)
            .append(true)
            .open(&self.0)?;
        file.lock()?;
        let paid = io::read_to_string(&file)?;
        let start = format!("{order} $");
        let line = paid.lines().find_map(|line| line.strip_prefix(&start));
        Ok((file, line.map(String::from)))
    }

    /// How many dollars have been paid back on this order, if any.
    pub(crate) fn refunded(&self, order: u64) -> io::Result<Option<u32>> {
        let (_, line) = self.open(order)?;
        Ok(line.and_then(|line| line.split_once(' ')?.0.parse().ok()))
    }

    /// Pays once for each key, and refunds an order only once.
    fn pay(&self, order: u32, dollars: u32, key: &str) -> io::Result<()> {
        match self.open(order.into())? {
            (_, Some(line)) if line.ends_with(key) => Ok(()),
            (_, Some(_)) => Err(io::Error::other("the order has been refunded before")),
            (mut file, None) => file.write_all(format!("{order} ${dollars} {key}\n").as_bytes()),
        }
    }
}

fn orders_of(user: &User) -> impl Iterator<Item = &'static Order> {
    ORDERS.iter().filter(|order| order.customer == user.name)
}

/// Lists the customer's orders.
#[command(read_only)]
fn list_orders(user: State<User>) -> String {
    let line = |order: &Order| format!("{}: {}, ${}", order.number, order.item, order.dollars);
    orders_of(&user).map(line).collect::<Vec<_>>().join("\n")
}

#[fellow::input]
struct RefundInput {
    /// The order's number
    order: u32,
    /// How much to pay back, in whole dollars
    #[schemars(range(min = 1))]
    dollars: u32,
}

impl RefundInput {
    fn checked_order(&self, user: &User) -> Result<&'static Order, &'static str> {
        match orders_of(user).find(|order| order.number == self.order) {
            None => Err("the customer has no such order"),
            Some(order) if self.dollars > order.dollars => Err("that is more than the order cost"),
            Some(order) => Ok(order),
        }
    }
}

/// Refunds all or part of one of the customer's orders.
#[command(idempotent)]
fn refund(
    args: RefundInput,
    ctx: &Context,
    user: State<User>,
    till: State<Till>,
) -> io::Result<String> {
    let order = args.checked_order(&user).map_err(io::Error::other)?;
    till.pay(order.number, args.dollars, &ctx.idempotency_key())?;
    Ok(format!(
        "Refunded ${} on order {}.",
        args.dollars, order.number
    ))
}

#[fellow::input]
struct Reminder {
    /// What to remind the customer to do, such as "post the parcel"
    about: String,
    /// In how many seconds, up to a week
    #[schemars(range(min = 1, max = 604_800))]
    seconds: u64,
}

/// Waits, so that you can remind the customer of something. The chat goes on meanwhile.
#[command(resumable)]
async fn remind(args: Reminder, ctx: &Context) -> Result<String, fellow::Error> {
    ctx.sleep(Duration::from_secs(args.seconds)).await?;
    Ok(format!("It is time to remind the customer: {}", args.about))
}
