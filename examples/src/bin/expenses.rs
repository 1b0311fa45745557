//! A small service whose methods are commands: a SQLite database, dates, decimal amounts, a write
//! that a policy guards, and a typed output.
//!
//! The expenses are kept in `expenses.db`.

use chrono::NaiveDate;
use fellow::{
    Agent, CommandError, Context, Json, command,
    policy::{Decision, Invocation},
};
use fellow_examples::{client, confirm, plain, task};
use rust_decimal::Decimal;
use serde::Serialize;
use sqlx::{SqlitePool, sqlite::SqliteConnectOptions};

const TASK: &str = "Record 12.50 for lunch on 2026-03-02. Then sum up March 2026.";

#[fellow::input]
#[derive(Serialize)]
struct Expense {
    /// The day on which it was spent
    day: NaiveDate,
    /// The amount in euros, such as "12.50"
    amount: Decimal,
    /// What it was for
    purpose: String,
}

#[fellow::input]
struct Summary {
    /// The sum of the expenses that were asked about, in euros
    total: Decimal,
    /// One sentence about them
    remark: String,
}

struct Books {
    pool: SqlitePool,
}

#[command]
impl Books {
    async fn open(file: &str) -> sqlx::Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(file)
            .create_if_missing(true);
        let pool = SqlitePool::connect_with(options).await?;
        // SQLite has no decimal type, and a text keeps every digit.
        sqlx::query(
            "CREATE TABLE IF NOT EXISTS expenses (call TEXT PRIMARY KEY, day DATE, amount TEXT, purpose TEXT)",
        )
        .execute(&pool)
        .await?;
        Ok(Self { pool })
    }

    /// Lists the expenses of a period.
    #[command(read_only)]
    async fn list_expenses(
        &self,
        /// The first day
        #[arg]
        from: NaiveDate,
        /// The last day
        #[arg]
        to: NaiveDate,
    ) -> anyhow::Result<Json<Vec<Expense>>> {
        let query =
            "SELECT day, amount, purpose FROM expenses WHERE day BETWEEN ? AND ? ORDER BY day";
        let rows: Vec<(NaiveDate, String, String)> = sqlx::query_as(query)
            .bind(from)
            .bind(to)
            .fetch_all(&self.pool)
            .await?;
        let mut expenses = Vec::new();
        for (day, amount, purpose) in rows {
            let amount = amount.parse()?;
            expenses.push(Expense {
                day,
                amount,
                purpose,
            });
        }
        Ok(Json(expenses))
    }

    /// Records an expense.
    #[command(idempotent)]
    async fn record_expense(&self, expense: Expense, ctx: &Context) -> Result<(), CommandError> {
        // The key is the same when an interrupted call runs again, so nothing is recorded twice.
        sqlx::query("INSERT OR IGNORE INTO expenses VALUES (?, ?, ?, ?)")
            .bind(ctx.idempotency_key())
            .bind(expense.day)
            .bind(expense.amount.to_string())
            .bind(expense.purpose)
            .execute(&self.pool)
            .await?;
        Ok(())
    }
}

/// It judges the `Decimal` that the handler will get, whether the model wrote `500` or `"500"`.
fn spending_limit(call: &Invocation, _: &Context) -> Decision {
    match call.input::<Expense>() {
        Some(expense) if expense.amount <= Decimal::ZERO => {
            Decision::deny("an amount must be above zero")
        }
        Some(Expense {
            amount, purpose, ..
        }) if *amount > Decimal::ONE_HUNDRED => {
            Decision::ask(format!("Record {amount} euros for {purpose}?"))
        }
        _ => Decision::Allow,
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let agent = Agent::builder(client()?)
        .commands(Books::open("expenses.db").await?)
        .policy_for("record_expense", spending_limit)
        .approver(confirm)
        .build()?;
    let task = task().unwrap_or_else(|| TASK.to_owned());
    let summary = agent.run(task).output::<Summary>().await?.into_output()?;
    println!("{} euros. {}", summary.total, plain(&summary.remark));
    Ok(())
}
