-- Stored responses of format 3, as Booster wrote them. Never edit it: add a file for a new format.
PRAGMA page_size=1024;
PRAGMA auto_vacuum=FULL;
PRAGMA user_version=3;
BEGIN TRANSACTION;
CREATE TABLE bodies (
        number INTEGER PRIMARY KEY REFERENCES responses ON DELETE CASCADE,
        padding BLOB NOT NULL DEFAULT (zeroblob(1024)),
        input TEXT NOT NULL,
        output TEXT NOT NULL,
        response TEXT NOT NULL
    );
INSERT INTO "bodies" VALUES(1,zeroblob(1024),'[{"type":"message","status":"completed","role":"user","content":[{"type":"input_text","text":"Weather here?"},{"type":"input_image","image_url":"data:image/png;base64,MQ==","detail":"auto"}],"id":"msg_11111111111111111111111111111111_in0"}]','[{"id":"rs_11111111111111111111111111111111_0","type":"reasoning","status":"completed","summary":[],"content":[{"type":"reasoning_text","text":"I should look."}]},{"id":"fc_11111111111111111111111111111111_1","type":"function_call","status":"completed","call_id":"call_1","name":"weather","arguments":"{\"city\": \"Z\u00fcrich\"}"}]','{"id":"resp_11111111111111111111111111111111","object":"response","created_at":1798219017,"status":"completed","model":"script","store":true,"completed_at":1798219017,"error":null,"incomplete_details":null,"usage":{"input_tokens":9,"input_tokens_details":{"cached_tokens":4,"cache_write_tokens":0},"output_tokens":5,"output_tokens_details":{"reasoning_tokens":2},"total_tokens":14},"instructions":"Be brief.","previous_response_id":null,"tools":[{"type":"function","name":"weather","description":"","parameters":{},"strict":null}],"tool_choice":"auto","parallel_tool_calls":true,"text":{"format":{"type":"text"}},"reasoning":{"effort":null,"summary":null},"truncation":null,"max_output_tokens":null,"temperature":null,"top_p":null,"top_logprobs":null,"metadata":{},"prompt_cache_key":null,"safety_identifier":null,"user":null,"output":null}');
INSERT INTO "bodies" VALUES(2,zeroblob(1024),'[{"type":"function_call_output","status":"completed","call_id":"call_1","output":"sunny","id":"item_22222222222222222222222222222222_in0"}]','[{"id":"msg_22222222222222222222222222222222_0","type":"message","status":"completed","role":"assistant","content":[{"type":"output_text","text":"It is sunny.","annotations":[],"logprobs":[]}]}]','{"id":"resp_22222222222222222222222222222222","object":"response","created_at":1798219017,"status":"completed","model":"script","store":true,"completed_at":1798219017,"error":null,"incomplete_details":null,"usage":{"input_tokens":9,"input_tokens_details":{"cached_tokens":4,"cache_write_tokens":0},"output_tokens":5,"output_tokens_details":{"reasoning_tokens":2},"total_tokens":14},"instructions":null,"previous_response_id":"resp_11111111111111111111111111111111","tools":[],"tool_choice":"auto","parallel_tool_calls":true,"text":{"format":{"type":"text"}},"reasoning":{"effort":null,"summary":null},"truncation":null,"max_output_tokens":null,"temperature":null,"top_p":null,"top_logprobs":null,"metadata":{},"prompt_cache_key":null,"safety_identifier":null,"user":null,"output":null}');
CREATE TABLE erased (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        tenant TEXT NOT NULL,
        conversation TEXT NOT NULL
    );
INSERT INTO "erased" VALUES(1,'a','3333333333333333');
CREATE TABLE responses (
        number INTEGER PRIMARY KEY,
        tenant TEXT NOT NULL,
        id TEXT NOT NULL,
        previous TEXT,
        used REAL NOT NULL,
        size INTEGER NOT NULL, conversation TEXT NOT NULL DEFAULT '',
        UNIQUE (tenant, id)
    );
INSERT INTO "responses" VALUES(1,'a','resp_11111111111111111111111111111111',NULL,1.79827843322884798052e+09,1412,'1111111111111111');
INSERT INTO "responses" VALUES(2,'a','resp_22222222222222222222222222222222','resp_11111111111111111111111111111111',1.79827843322884798052e+09,1118,'1111111111111111');
CREATE TABLE shares (tenant TEXT PRIMARY KEY, size INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "shares" VALUES('a',2530);
CREATE INDEX responses_by_use ON responses (used, number DESC);
CREATE INDEX responses_by_tenant ON responses (tenant, used, number DESC);
CREATE TRIGGER share_grows AFTER INSERT ON responses BEGIN
        INSERT INTO shares VALUES (new.tenant, new.size)
        ON CONFLICT (tenant) DO UPDATE SET size = size + new.size;
    END;
CREATE TRIGGER share_shrinks AFTER DELETE ON responses BEGIN
        UPDATE shares SET size = size - old.size WHERE tenant = old.tenant;
    END;
CREATE TRIGGER response_erased AFTER DELETE ON responses BEGIN
        INSERT INTO erased (tenant, conversation) VALUES (old.tenant, old.conversation);
    END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('erased',1);
COMMIT;
