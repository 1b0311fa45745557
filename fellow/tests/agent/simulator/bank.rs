//! The bank, which knows what has really been paid.

use super::scenario::JobId;

/// Each agent has an account of its own, whose number is the agent's depth.
pub(super) type Account = usize;

const RECEIPT: &str = "receipt-";

#[derive(Debug, Clone)]
pub(super) struct Payment {
    pub(super) bill: JobId,
    pub(super) account: Account,
    pub(super) key: String,
}

#[derive(Default)]
pub(super) struct Bank {
    payments: Vec<Payment>,
}

impl Bank {
    /// Gives the receipt.
    pub(super) fn pay(&mut self, payment: Payment) -> String {
        self.payments.push(payment);
        self.receipt(self.payments.len() - 1)
    }

    /// The receipt of the payment with this key, in one account or in any.
    pub(super) fn find(&self, key: &str, account: Option<Account>) -> Option<String> {
        let index = self.payments.iter().position(|payment| {
            payment.key == key && account.is_none_or(|account| account == payment.account)
        })?;
        Some(self.receipt(index))
    }

    pub(super) fn times_paid(&self, bill: JobId) -> usize {
        let payments = self.payments.iter();
        payments.filter(|payment| payment.bill == bill).count()
    }

    fn receipt(&self, index: usize) -> String {
        let bill = self.payments[index].bill;
        let earlier = self.payments[..index].iter();
        let number = earlier.filter(|payment| payment.bill == bill).count() + 1;
        format!("{RECEIPT}{bill}-{number}")
    }
}

/// The bills for which the text has a receipt.
pub(super) fn receipts_in(text: &str) -> impl Iterator<Item = JobId> {
    let receipts = text.split(RECEIPT).skip(1);
    receipts.filter_map(|rest| rest.split_once('-')?.0.parse().ok())
}
