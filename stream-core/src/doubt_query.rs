//! How a receiver that keeps books tells a sender what became of its packets in doubt.
//!
//! Name the books with [`Config::books`], and give each Prepare to [`DoubtQuery::read`] before it
//! goes to a server or a stateless receiver. A query belongs to no connection, and may come over
//! other credentials than its packets did. Answer each [`Question`] in one transaction:
//!
//! | The books | The answer |
//! |---|---|
//! | Have the packet | [`Arrived`](Answer::Arrived), with its amount |
//! | Have it as void | [`Barred`](Answer::Barred), since a replay is never fulfilled |
//! | Lack it, and have stored a bar until [`Question::bar_until`] | [`Barred`](Answer::Barred) |
//! | Cannot vouch for it, or have no room for another bar | [`Unknown`](Answer::Unknown) |
//!
//! A packet whose condition is barred gets [`Verdict::Defer`](crate::Verdict::Defer).

use alloc::vec::Vec;
use core::fmt;

use ilpv4_packet::{Address, Condition, Prepare, Reply};
use rand_core::CryptoRng;

pub use crate::doubt::{Answer, BooksId, Question};
use crate::{
    Config, Instant, Issuer, Now,
    receive::{Request, check::authenticate, reply_deadline},
    refusal::{Refusal, plain_reject},
    wire::{Frame, Keys, MAX_QUESTIONS, Scratch, is_query},
};

const ANSWERED: Refusal = Refusal::firm("the query is answered");
const BOOKS_UNAVAILABLE: Refusal = Refusal::for_now("the receiver cannot read its books now");

/// A sender's questions about its packets in doubt. It may be held across an `await`.
#[must_use = "the Prepare gets no reply until this is answered"]
pub struct DoubtQuery {
    questions: Vec<Question>,
    deadline: Instant,
    request: Request,
    keys: Keys,
    origin: Address,
    config: Config,
}

impl DoubtQuery {
    /// `None` unless `prepare` is a query under credentials of `issuer`. Other packets are told
    /// apart without being decrypted.
    pub fn read(issuer: &Issuer, config: &Config, now: Now, prepare: &Prepare) -> Option<Self> {
        if !is_query(prepare) {
            return None;
        }
        let grant = issuer.redeem(&prepare.destination).ok()?;
        let (keys, mut scratch) = (Keys::derive(&grant.secret), Scratch::new());
        let packet = authenticate(&keys, now, prepare, &mut scratch).ok()?;
        let questions = packet.frames().iter().filter_map(|frame| match *frame {
            Frame::DoubtQuestion { condition, books, expires_at } => {
                Some(Question::new(Condition::new(*condition), books, expires_at))
            }
            _ => None,
        });
        // A connector can give any packet a query's condition, to have its frames go unread.
        let questions: Vec<_> = questions.take(MAX_QUESTIONS).collect();
        (!questions.is_empty()).then(|| Self {
            questions,
            deadline: reply_deadline(now, prepare, config.0.lookup_timeout),
            request: Request::of(prepare, &packet),
            keys,
            origin: issuer.account().address().clone(),
            config: config.clone(),
        })
    }

    /// What the sender asks: at most 48 questions.
    pub fn questions(&self) -> &[Question] {
        &self.questions
    }

    /// When to stop waiting for the books.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// The reply to send, with one answer for each question, in their order. `None` means that the
    /// books could not be read, which gives T99, and the sender asks again.
    pub fn answer(self, answers: Option<&[Answer]>, rng: &mut (impl CryptoRng + ?Sized)) -> Reply {
        let Some(answers) = answers.filter(|answers| answers.len() == self.questions.len()) else {
            return plain_reject(BOOKS_UNAVAILABLE, Some(&self.origin)).into();
        };
        let mut reply = self.request.reply(Err(ANSWERED), Some(&self.origin), &self.config.0);
        for (question, &answer) in self.questions.iter().zip(answers) {
            reply
                .draft
                .push(Frame::DoubtAnswer { condition: question.condition.as_bytes(), answer });
        }
        if self.config.0.padding {
            reply.draft.pad();
        }
        reply.finish(|draft| draft.seal(&self.keys.cipher, rng))
    }
}

impl fmt::Debug for DoubtQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DoubtQuery").field("questions", &self.questions).finish_non_exhaustive()
    }
}
