-- Brings Fellow's tables to the newest version, in one transaction.
-- A version that has been released is never edited: a change is a new block at the end.
DO $$
BEGIN
    -- Replicas that start together take turns. The number is "fellow" in ASCII.
    PERFORM pg_advisory_xact_lock(112585796775799);

    CREATE TABLE IF NOT EXISTS fellow_migrations (
        version    integer PRIMARY KEY,
        applied_at timestamptz NOT NULL DEFAULT now()
    );

    -- An insert sees the previous turn's row under every isolation level, which a select does not.
    INSERT INTO fellow_migrations (version) VALUES (1) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        -- Every append updates a row here. With room on its page, that touches no index.
        CREATE TABLE fellow_conversations (
            key        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
            id         bytea NOT NULL UNIQUE,
            length     bigint NOT NULL DEFAULT 0,
            updated_at timestamptz NOT NULL DEFAULT now(),
            epoch      bigint NOT NULL DEFAULT 1,
            holder     bigint,
            expires_at timestamptz
        ) WITH (fillfactor = 70);

        CREATE TABLE fellow_records (
            conversation bigint NOT NULL REFERENCES fellow_conversations ON DELETE CASCADE,
            position     bigint NOT NULL,
            record       bytea NOT NULL,
            PRIMARY KEY (conversation, position)
        );
    END IF;

    INSERT INTO fellow_migrations (version) VALUES (2) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        -- The labels by which conversations are found. Fellow fills in those of older rows.
        ALTER TABLE fellow_conversations
            ADD label           bytea,
            ADD waiting         boolean NOT NULL DEFAULT false,
            ADD unfinished      boolean NOT NULL DEFAULT false,
            ADD metadata_hashes bytea[] NOT NULL DEFAULT '{}',
            ADD changed_at      timestamptz,
            ADD labelled_length bigint NOT NULL DEFAULT 0,
            -- An index on the two lengths themselves would have to be written by every append.
            ADD needs_label     boolean GENERATED ALWAYS AS (labelled_length <> length) STORED;

        CREATE INDEX fellow_conversations_newest ON fellow_conversations (changed_at, id);
        CREATE INDEX fellow_conversations_waiting ON fellow_conversations (changed_at, id)
            WHERE waiting;
        CREATE INDEX fellow_conversations_unfinished ON fellow_conversations (changed_at, id)
            WHERE unfinished;
        CREATE INDEX fellow_conversations_unlabelled ON fellow_conversations (key)
            WHERE needs_label;
        -- Every search would read the whole list of pending entries that `fastupdate` keeps.
        CREATE INDEX fellow_conversations_metadata ON fellow_conversations
            USING gin (metadata_hashes) WITH (fastupdate = off);
    END IF;

    INSERT INTO fellow_migrations (version) VALUES (3) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        -- Labels say more now, so Fellow makes them all again. A replica of version 2 that is still
        -- connected writes `labelled_length`, so that column stays, and no longer counts.
        ALTER TABLE fellow_conversations DROP needs_label;
        ALTER TABLE fellow_conversations
            ADD halted           boolean NOT NULL DEFAULT false,
            ADD has_doubts       boolean NOT NULL DEFAULT false,
            ADD labelled_records bigint NOT NULL DEFAULT 0,
            ADD needs_label      boolean GENERATED ALWAYS AS (labelled_records <> length) STORED,
            ADD metadata_keys    bytea[] NOT NULL DEFAULT '{}',
            -- An inbox is emptied as soon as it is seen. In this row, it takes turns with appends, and
            -- a role needs no new rights for it.
            ADD inbox_ids           bytea[] NOT NULL DEFAULT '{}',
            ADD inbox_texts         bytea[] NOT NULL DEFAULT '{}',
            ADD inbox_cancellations boolean[] NOT NULL DEFAULT '{}',
            ADD has_inbox           boolean GENERATED ALWAYS AS (cardinality(inbox_ids) > 0) STORED,
            -- These two are in microseconds since 1970, since they go by the workers' clocks.
            ADD due_at   bigint,
            ADD due_from bigint GENERATED ALWAYS AS (
                CASE WHEN cardinality(inbox_ids) > 0 OR labelled_records <> length THEN 0 ELSE due_at END
            ) STORED;

        CREATE INDEX fellow_conversations_due ON fellow_conversations (due_from)
            WHERE due_from IS NOT NULL;
        CREATE INDEX fellow_conversations_halted ON fellow_conversations (changed_at, id)
            WHERE halted;
        CREATE INDEX fellow_conversations_unlabelled ON fellow_conversations (key)
            WHERE needs_label;
    END IF;
END
$$
