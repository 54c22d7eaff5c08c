//! A payer with a journal, in each store: kills, races, and the commands around it.

mod commands;
mod kills;
mod library;
mod proxies;
mod settling;
mod town;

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
    settling::doubts_are_listed_and_settled_only_as_far_as_is_safe,
    settling::one_file_settles_every_payment_or_none,
    library::a_journal_keeps_every_field_and_pages_through_payments,
    library::a_journal_has_one_holder_and_lets_nothing_but_its_intent_leave,
);
