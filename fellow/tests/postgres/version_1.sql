-- A database as version 1 leaves it, with the lease of a process that died. Never edit this.
CREATE TABLE fellow_migrations (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now());
CREATE TABLE fellow_conversations (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id bytea NOT NULL UNIQUE,
    length bigint NOT NULL DEFAULT 0, updated_at timestamptz NOT NULL DEFAULT now(),
    epoch bigint NOT NULL DEFAULT 1, holder bigint, expires_at timestamptz
) WITH (fillfactor = 70);
CREATE TABLE fellow_records (
    conversation bigint NOT NULL REFERENCES fellow_conversations ON DELETE CASCADE,
    position bigint NOT NULL, record bytea NOT NULL, PRIMARY KEY (conversation, position)
);

INSERT INTO fellow_migrations VALUES (1);
INSERT INTO fellow_conversations (id, length, epoch, holder, expires_at)
VALUES (convert_to('café', 'UTF8'), 2, 7, -42, '2020-01-01');
INSERT INTO fellow_records VALUES
    (1, 0, '{"type":"conversation","version":1,"uid":"000102030405060708090a0b0c0d0e0f"}'),
    (1, 1, '{"type":"prompt","message":{"role":"user","content":"Hi"}}');
