//! What `--help` adds after each command's examples: its formats, its rules and its JSON events.

pub(super) const ALL: &str = "\
A stdout that is closed or full does not change the exit code of a payment.

Values:
  DEST       A payment pointer, an SPSP URL (https, or http on loopback), or an ILP address
  AMOUNT     An integer in base units (1250), or whole units with the asset's code (12.50USD).
             A bare decimal, a thousands separator and a decimal comma are refused
  F          A decimal or a fraction, read exactly (0.92, 1/3). A share can be a percentage
  SECONDS    A number of seconds (0.5), or a time with units (50ms, 1h30m, 7d), up to a year
  BYTES      268435456, 256MiB or 1.5GB. A letter alone (512m) is a power of 1,024
  HOST:PORT  An IP address or localhost, and a port. A port alone is on loopback, and 0 is any
  BASE64     Either alphabet, with or without padding
Whitespace and a byte order mark around a value are ignored. An empty variable counts as unset.
The variable of a repeatable link flag holds one value on each line.

Signals:
pay, demo, receive, pipe and net stop in good order on any signal that would end them, except
SIGKILL and faults such as SIGSEGV. Signals within a quarter of a second count as one, since GNU
timeout sends two. SIGHUP counts only at a terminal, and never as a second signal.

JSON:
Each line has an `event`. Amounts are strings in base units, and what is unknown is null. Any
command can end with `error`, which has `message`, `retryable` and often `hint`. After a Reject it
also has `code` and `triggered_by`. `retryable` is true only if the same command is safe to run
again and could succeed.";

pub(super) const DEMO: &str = "\
The demo joins a connector, a receiver and a sender by loopback sockets. The sender has 1 MiB
echoed, and then pays a receiver in euros, a cent a packet. It fails unless all three totals match.

JSON: `done` is as for pay, with the receiver's `received`, `packets` and `bytes`.";

pub(super) const PAY: &str = "\
If both ends have the same asset code, the rate floor is par less the slippage. Otherwise give
--price, --min-rate or --any-rate.

Columns of a batch file:
  id                The payout's name. Once money has moved, it stands for that payee and amount
  to                A payment pointer, an SPSP URL or an ILP address
  send or deliver   The amount in whole units, as in 12.50 USD
  asset             The amount's code, if its cell has only a number. EUR:2 gives the scale too
  price, memo       As the flags, which apply to the rows that give none
  secret            The shared secret of an ILP address
  incoming_payment  As --incoming-payment
The file is UTF-8, or UTF-16 with a byte order mark. Commas, semicolons, tabs or bars separate its
cells, and a number may have a decimal comma. It can have 5,000,000 lines of up to 1 MiB, and 4 GiB
in all. A private copy is checked and paid, so the file may change meanwhile.

A fault in the file gives exit code 2 with its line, before any money moves. Faults include a
repeated id or incoming payment, an unknown column, an amount with no asset code, and a number such
as 1,250 that can be read in two ways. A wrong asset under deliver fails only that row, since only
the receiver knows its asset. Otherwise the exit code is 0 if all rows are complete, 3 if any has
money in doubt, and 1 if not.

JSON:
  done     sent, delivered, assumed (the part of delivered that is a guess), in_doubt, asset and
           scale (the receiver's), sent_asset, sent_scale, receiver_total (what it last reported)
           and ms. --receipts adds receipt (base64) and receipt_total, and --id adds sent_now
  error    Once the payment has begun, also sent, delivered, assumed and in_doubt. At exit code 3,
           doubts lists each packet's condition, amount and receiver_says
JSON with --batch:
  payment  For each row as it ends: the fields of `ledger --payments`, sent_now and hint. If the
           ledger cannot be read, only id, state, sent_now, error, hint and retryable
  done     Or error: the counts payments, complete, payments_in_doubt, failed and not_tried, the
           amounts sent_now and in_doubt, and sent_asset, sent_scale and ms
JSON with --dry-run:
  row      line, id, state (new, or the ledger's), destination, goal, order, price and memo
  done     payments, complete, to_send, sent_asset, sent_scale and the count deliveries.
           to_deliver has an asset, a scale and an amount for each asset code";

pub(super) const QUOTE: &str = "\
A quote fails where pay would fail before sending. The exception is that it needs no floor between
two assets, and then quotes at the path's rate less the slippage.

JSON: `done` has max_send, min_delivery, min_send (the least that delivers anything), max_packet
(if a probe met a limit) and needs_floor. low_rate, high_rate and rate_floor are fractions between
base units. The assets and ms are as for pay, and so are the totals, which are zero.";

pub(super) const INIT: &str = "\
A ledger that exists is refused with exit code 2, so that init cannot sit in a script.

A PostgreSQL URL is read as libpq reads it, and the password may come from PGPASSWORD. Choose a
schema with ?options=-csearch_path%3Dbooks. TLS is required beyond loopback unless sslmode=disable,
and the certificate is always verified, against sslrootcert or the system's roots.

JSON: `done` has ledger, which is the absolute path or the database.";

pub(super) const SETTLE: &str = "\
What a line of a FILE means:
  A condition alone                        --paid assumes that its minimum arrived
  A condition and an amount                --paid takes the amount. --unpaid takes only 0
  booked, in the receiver's `ledger --csv` --paid takes its amount. --unpaid refuses it
  void, in the receiver's `ledger --csv`   --paid leaves it in doubt. --unpaid frees it
  A row of your `ledger --doubts --csv`    The same as a condition alone
An assumed minimum can make a fixed delivery end over by the slippage of those packets.

A list may have the header `condition` or `condition,amount`. An export keeps its header, and needs
the column condition with its status or expires_at. A file is UTF-8, UTF-16 with a byte order mark,
or in a spreadsheet's local encoding. Commas, semicolons, tabs or bars separate its cells.

A misread row would be paid twice or never. So anything else in either file settles nothing, and
gives exit code 2 with its line. That includes a title, another column, a doubt that is in both
files, and an amount that is far from the packet's worth. Conditions that are not in doubt are
passed over, and the exit code is 0 even if doubts remain.

--unpaid refuses a file that was saved less than five minutes after a packet in it expired. A pipe
or a new copy counts as saved just now. Once a total has settled a part of a payment's doubts,
--paid refuses the packets that it denied, so give the total again instead. A payment that is being
paid cannot be settled. The others are, and the command then fails as retryable.

JSON: with --id, `done` has the fields of `ledger --payments`, and what this run settled as paid,
paid_packets, unpaid and unpaid_packets. Without --id, each payment that changed is such a
`payment` event. `done` or `error` then has the counts payments, and doubts that stay open.";

pub(super) const RECEIVE: &str = "\
It prints an address and a secret. With --spsp it prints the secret only on a terminal or with
--json, which keeps it out of a service's log. It then says what has arrived for each tag, once a
second. To act on money, use `ledger --follow`, which misses nothing across restarts.

If the connector changes its address or asset, it exits with code 1 for a supervisor to restart it.
Exit code 3 means that the ledger may hold packets that were rejected. Under `ulimit -v` it starts
at most one worker thread for each 256 MiB, since glibc reserves address space for every thread.

Metrics, whose names start with ilp_stream_:
  packets_total, amount_total  Packets with money that passed STREAM's checks, by outcome
  hook_seconds                 The time from a packet's checks until its reply is written
  connections, link_up         Open connections, and whether a BTP link is logged in
  memory_bytes                 What counts against --max-memory now
  refusals_total               What was turned away, by limit
  ledger_up                    Whether the last write worked. An idle ledger is tested every 5 s
  ledger_commits_total         The batches that were committed
  ledger_open_bookings         Packets that are not yet settled
  ledger_pending_voids         Those among them that await their void
The outcomes are fulfilled, unconfirmed (the link failed while writing the Fulfill), void, replay,
lapsed (before its commit), busy (16,384 bookings were open), unavailable, declined (by an invoice)
and deferred (it was barred or void, or waits for another receiver's void).

JSON:
  ready     address, secret, asset and scale, and with their flags spsp, listen and metrics
  received  tag, and the amount since its last such event. If more than 65,536 tags wait for
            stdout, the rest come as one sum with other_tags
  stopped   received, packets and bytes
  error     At exit code 3, unsettled lists the conditions to give to `ledger --void`";

pub(super) const INVOICE: &str = "\
Creating the same invoice again changes nothing, and other terms for its tag are wrong usage. The
path that it prints is the tag with escapes, such as /no%2312 for no#12. Payers must use that path.

JSON: `done` has tag, status (open, paid, expired or cancelled), amount, received, tolerance, asset,
scale, created_at, expires_at, paid_at and path. So has the `error` of a --wait that ends unpaid.";

pub(super) const LEDGER: &str = "\
Columns of --csv:
  tag, asset, scale  Whose money it is, and in what
  amount             In base units. Import large amounts as text, or a spreadsheet rounds them
  status             booked, or void if its Fulfill never left
  covered            The part of a void amount that a later receipt included
  time               When it was booked, in UTC
  condition          Unique in the ledger
  packet_id          The id that ilp-protocol-stream gives it, which can repeat
  receipt_nonce      The nonce of its receipts
  connection_id      The same for all packets under one set of credentials
  memo               Up to 2,048 bytes of application data, with U+FFFD for what is not UTF-8
The columns of the other lists are the fields of their events, less a payment's doubts, receipt and
incoming payment.

Tags and memos come from outside, and only JSON gives them exactly. A terminal and CSV get
unprintable characters escaped, and backslashes doubled. CSV also has ' before text that a
spreadsheet would change, such as 007, =1+1, a month, true or false. In SQL, backslashes are doubled
and NUL is \\0, and SQLite holds amounts as decimal text.

--follow outlasts a database that is down. It ends when its reader has gone, and fails if the ledger
is restored or replaced under it.

JSON:
  total         tag, asset, scale, received, packets, void, void_packets and covered. `done` has
                the same sums, which are null for several assets, and each asset's under assets
  packet, void  The columns above, from --csv or --follow
  invoice       The fields of `invoice --json`. After a list, `done` has the count invoices
  payment       id, state, destination, goal, amount, doubts, time and incoming_payment, the last
                failure's error, code and retryable, and the totals, assets and receipt as for pay.
                `done` has the counts payments and complete
  doubt         id, condition, amount, sent_asset, sent_scale, expires_at and receiver_says (unpaid
                or null). `done` has the counts doubts and payments
Each event of --follow has a cursor, and so has the `done` of --until-now. After --void, `done` has
voided, given and passed_over.";

pub(super) const BACKUP: &str = "\
Both commands write one checked snapshot to a new file that only its owner can read, and overwrite
nothing. backup migrates nothing, so it can come before an upgrade. The server's secret file is no
part of the ledger, and needs its own copy.

A SQLite file that was moved or copied without its -wal is refused, and so is one beside the -wal of
another moment. Put the right -wal beside it, or give the file to restore --from.

JSON: `done` has backup or ledger, which is the file that was written.";

pub(super) const PIPE: &str = "\
It also ends when the receiver closes the stream, and fails if that leaves input unsent. A file or a
pipe gets the bytes as they are. A terminal gets them as text, with control characters escaped.

JSON: each `data` has base64, and `done` has bytes_sent and bytes_received.";

pub(super) const NET: &str = "\
It keeps no balances and lets in any token, so it is for development only. A token's address comes
from its hash, and so survives a restart. Sockets with the same token each get a copy of its
packets. A packet for a client that has left gets T01, and one for an unknown address gets F02. It
takes 1,024 sockets, with 1,024 packets in flight for each and 4,096 in all, and waits two minutes
for a reply.

JSON: `ready` has url, address, asset and scale. `stopped` has rejected, and the packets, sent and
delivered of what was paid, summed over all assets.";

pub(super) const DECODE: &str = "\
Hex may have 0x, spaces, commas, colons and line breaks. A list of numbers that starts with 0 is
read as hex. A receipt is shown but not verified, and the token of a BTP login is hidden.

JSON: `packet` has type and the packet's fields, with bytes in hex. Its parts are nested under
entries, packet, ildcp, stream and frames, and any bytes after it are under trailing.";

pub(super) const SIM: &str = "\
JSON: each `trace` of --seed has line. `done` has seeds, recoverable_seeds, steps, faults, endings,
ms, and a digest of every byte exchanged, or with --stack of the schedule. `error` has the lowest
seed that failed.";
