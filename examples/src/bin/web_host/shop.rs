//! The commands. They learn who the user is from the run's state, and never from the model.

use std::{fs::File, io, path::PathBuf};

use fellow::{Registry, State, command, policy::RequireUserConfirmation};

use crate::users::User;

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
    let mut registry = fellow::commands![list_orders, refund];
    registry.policy_for("refund", RequireUserConfirmation::new("Refund this order?"));
    registry
}

fn orders_of(user: &User) -> impl Iterator<Item = &'static Order> {
    ORDERS.iter().filter(|order| order.customer == user.name)
}

/// The file whose presence says that the order was refunded.
fn receipt(user: &User, order: &Order) -> PathBuf {
    user.folder.join(format!("refund-{}", order.number))
}

/// Lists the customer's orders.
#[command(read_only)]
fn list_orders(user: State<User>) -> String {
    let line = |order: &Order| {
        let status = if receipt(&user, order).exists() {
            "refunded"
        } else {
            "delivered"
        };
        format!(
            "{}: {}, ${}, {status}",
            order.number, order.item, order.dollars
        )
    };
    orders_of(&user).map(line).collect::<Vec<_>>().join("\n")
}

#[fellow::input]
struct RefundInput {
    /// The order's number
    order: u32,
}

/// Refunds one of the customer's orders.
#[command(idempotent)]
fn refund(args: RefundInput, user: State<User>) -> io::Result<String> {
    let order = orders_of(&user).find(|order| order.number == args.order);
    let order = order.ok_or_else(|| io::Error::other("the customer has no such order"))?;
    File::create(receipt(&user, order))?;
    Ok(format!(
        "Order {} is refunded: ${}.",
        order.number, order.dollars
    ))
}
