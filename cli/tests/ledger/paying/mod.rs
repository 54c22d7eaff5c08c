//! A payer with a journal, in each store: kills, races, and the commands around it.

mod batches;
mod commands;
mod gate;
mod jobs;
mod kills;
mod library;
#[path = "../../cli/node.rs"]
mod node;
mod proxies;
mod resuming;
mod settling;
mod town;
mod wallet;

use crate::harness::Cluster;

/// Makes two tests of each check, which takes the URL of a new ledger, or `None` for a new file.
macro_rules! on_each_store {
    ($($module:ident::$check:ident,)*) => {
        mod sqlite {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $check() {
                super::$module::$check(None).await;
            }
        )*}

        mod postgres {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs PostgreSQL"]
            async fn $check() {
                let cluster = super::Cluster::start();
                crate::harness::Books(&cluster.url()).init();
                super::$module::$check(Some(&cluster.url())).await;
            }
        )*}
    };
}

on_each_store!(
    kills::a_payer_that_is_killed_at_random_never_pays_twice,
    kills::three_processes_start_one_id_and_it_is_paid_once,
    commands::a_complete_payment_needs_no_receiver_and_its_id_is_taken,
    batches::a_file_is_paid_once_and_a_dead_payee_holds_up_nobody,
    resuming::money_that_has_all_left_is_asked_about,
    resuming::a_total_settles_what_it_proves_and_an_abandoned_payment_stays_so,
    resuming::a_failure_is_listed_and_its_id_can_be_corrected,
    resuming::a_repeat_gives_the_same_receipt_and_sends_nothing,
    settling::doubts_are_listed_and_settled_only_as_far_as_is_safe,
    settling::one_file_settles_every_payment_or_none,
    library::a_journal_keeps_every_field_and_pages_through_payments,
    library::a_journal_has_one_holder_and_lets_nothing_but_its_intent_leave,
);
