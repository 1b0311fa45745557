//! How often a small model on a real server gives the right typed output, in each of the two ways.

use fellow::{Agent, OpenAi, OutputMode};

#[fellow::input]
#[derive(Debug, PartialEq)]
struct Order {
    /// The customer's first name
    customer: String,
    /// How many items
    quantity: u32,
    delivery: Delivery,
}

#[fellow::input]
#[derive(Debug, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Delivery {
    Post,
    Courier,
    Pickup,
}

use Delivery::{Courier, Pickup, Post};

/// A model wrote these notes, and labelled them.
const NOTES: [(&str, &str, u32, Delivery); 20] = [
    ("Ada wants 3 lamps, sent by post.", "Ada", 3, Post),
    ("Send twelve mugs to Ben by courier.", "Ben", 12, Courier),
    ("Cleo will pick up her 2 chairs.", "Cleo", 2, Pickup),
    ("One kettle for Dan. Post is fine.", "Dan", 1, Post),
    ("Courier, please: 40 pens for Eva Lind.", "Eva", 40, Courier),
    (
        "Finn here. I'll collect the 5 tiles myself.",
        "Finn",
        5,
        Pickup,
    ),
    ("Gita ordered 7 books on May 12, by post.", "Gita", 7, Post),
    ("Order 881: Hugo, 6 plates, courier.", "Hugo", 6, Courier),
    (
        "Ines needs a dozen eggs, and comes to get them.",
        "Ines",
        12,
        Pickup,
    ),
    ("Mail 9 cards to Jon at 14 Elm Road.", "Jon", 9, Post),
    (
        "Kim changed it from 4 to 8 rugs. Use a courier.",
        "Kim",
        8,
        Courier,
    ),
    (
        "No post for Lena: she picks up her 15 jars.",
        "Lena",
        15,
        Pickup,
    ),
    ("Hi, I'm Max. Could you post me two hats?", "Max", 2, Post),
    (
        "25 ropes at $4 each go to Nora by courier.",
        "Nora",
        25,
        Courier,
    ),
    ("Omar fetches his three drills at 5 pm.", "Omar", 3, Pickup),
    (
        "Customer: Pia. Items: 100. Shipping: post.",
        "Pia",
        100,
        Post,
    ),
    (
        "A courier must bring Quinn ten vases.",
        "Quinn",
        10,
        Courier,
    ),
    (
        "Rosa will stop by the shop for her single cake.",
        "Rosa",
        1,
        Pickup,
    ),
    ("Post, not courier, for Sam's 18 maps.", "Sam", 18, Post),
    (
        "Tara Singh, 30 bolts, rush them by courier!",
        "Tara",
        30,
        Courier,
    ),
];

/// How many of the notes the model reads rightly.
async fn score(mode: OutputMode) -> usize {
    let url = std::env::var("FELLOW_EXTRACTION_URL").unwrap();
    let client = OpenAi::builder("smollm3").base_url(url).api_key("");
    let client = client
        .output_mode(mode)
        .max_reply_tokens(100)
        .build()
        .unwrap();
    let agent = Agent::builder(client).instructions("Read the order in the note.");
    let agent = agent.build().unwrap();
    let mut right = 0;
    let mut requests = 0;
    for (note, customer, quantity, delivery) in NOTES {
        let outcome = agent.run(note).output::<Order>().await.unwrap();
        requests += outcome.steps();
        let customer = customer.to_owned();
        let expected = Order {
            customer,
            quantity,
            delivery,
        };
        match outcome.into_output() {
            Ok(order) if order == expected => right += 1,
            other => println!("{mode:?}: {note} gave {other:?}"),
        }
    }
    println!(
        "{mode:?}: {right} of {} are right, in {requests} requests",
        NOTES.len()
    );
    right
}

#[tokio::test]
#[ignore = "needs a real server; .ci/slow/extraction runs it"]
async fn a_small_model_does_no_worse_under_the_schema() {
    let under_schema = score(OutputMode::Schema).await;
    let by_call = score(OutputMode::Call).await;
    assert!(under_schema >= NOTES.len() / 2);
    assert!(under_schema + 2 >= by_call);
}
