-- What is new in schema 3. A new ledger gets it in the same way as a migrated one.
ALTER TABLE payments ADD breach TEXT; -- how the path cheated: underdelivered or unreadable_replies
