-- A format 1 file as users have it. Never edit this: every later release must open it whole.
CREATE TABLE exchanges (
    id INTEGER PRIMARY KEY AUTOINCREMENT, thread TEXT NOT NULL, asked_at TEXT NOT NULL,
    title TEXT NOT NULL, question TEXT NOT NULL);
CREATE INDEX by_thread ON exchanges (thread);
CREATE TABLE replies (
    exchange INTEGER PRIMARY KEY REFERENCES exchanges ON DELETE CASCADE, reply TEXT NOT NULL);
INSERT INTO exchanges VALUES
    (1, 'утро', '2026-03-02T14:30:02+00:00', 'Où est le spot ?',
     '[{"type":"image","media_type":"image/png","data":"iVBORw0K"},
       {"type":"text","text":"Où est le spot ?"}]'),
    (2, 'утро', '2026-03-02T14:31:00+00:00', 'Et ?', '"Et ?"');
INSERT INTO replies VALUES
    (1, '{"text":"À 5 321,40.","status":"complete","error":null,
          "context":{"markdown":"# Live context\n- Spot: 5,321.40\n","snapshot_id":"ab-1",
                     "unavailable":null,"language":"fr","engine":"ollama","model":"tiny",
                     "context_window":8192,"estimated_tokens":900,"dropped_turns":0,
                     "first_exchange":1},
          "usage":{"input_tokens":700,"cached_tokens":600,"output_tokens":9}}'),
    (2, '{"text":"","status":"failed","error":"Down.","context":null,"usage":null}');
PRAGMA user_version = 1;
