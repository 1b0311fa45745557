//! The bank, which knows what has really been paid.

use std::collections::BTreeSet;

use super::{order::job_named_in, scenario::JobId};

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
    /// The keys that are too old for a repeat to be dropped.
    forgotten: BTreeSet<String>,
    /// The calls that were open when keys were last forgotten. They run again under their promise,
    /// however late, so the bank makes an exception for them.
    excepted: BTreeSet<String>,
}

impl Bank {
    /// Gives the receipt.
    pub(super) fn pay(&mut self, payment: Payment) -> String {
        self.forgotten.remove(&payment.key);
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

    /// The receipt that the bank gives in place of paying, if it remembers the key.
    pub(super) fn recognize(
        &mut self,
        key: &str,
        account: Account,
        call_id: &str,
    ) -> Option<String> {
        if self.excepted.contains(call_id) {
            self.forgotten.remove(key);
        }
        if self.forgotten.contains(key) {
            return None;
        }
        self.find(key, Some(account))
    }

    pub(super) fn forget_keys(&mut self, open_calls: BTreeSet<String>) {
        self.forgotten = self.payments.iter().map(|it| it.key.clone()).collect();
        self.excepted = open_calls;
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

/// The bills for which the text has a receipt, or which it says have been paid. Fellow does not quote
/// a receipt that the host has given it and that no hook has seen.
pub(super) fn receipts_in(text: &str) -> Vec<JobId> {
    let receipts = text.split(RECEIPT).skip(1);
    let receipts = receipts.filter_map(|rest| rest.split_once('-')?.0.parse().ok());
    let lines = text.lines().filter(|line| says_it_took_effect(line));
    receipts.chain(lines.filter_map(job_named_in)).collect()
}

pub(super) fn says_it_took_effect(line: &str) -> bool {
    line.contains(": it took effect") || line.contains("found that it took effect")
}
