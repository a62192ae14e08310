BEGIN TRANSACTION;
CREATE TABLE perdure_charges (
	id VARCHAR(32) NOT NULL, 
	run VARCHAR(32) NOT NULL, 
	at DOUBLE NOT NULL, 
	step VARCHAR(200) NOT NULL, 
	node VARCHAR(200) NOT NULL, 
	tokens BIGINT NOT NULL, 
	nanodollars BIGINT, 
	usage TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "perdure_charges" VALUES('651954a730fd4020b2c77d869a95b493','2b9f314092b446978d4edf6b4282bb14',1.79820584167875409126e+09,'2','clerk',24,NULL,'{"model": "scripted", "input_tokens": 11, "output_tokens": 13, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}');
INSERT INTO "perdure_charges" VALUES('6a9cdbb233944d5fa2f726f60c930b50','2b9f314092b446978d4edf6b4282bb14',1.79820584356703805925e+09,'5','clerk',46,NULL,'{"model": "scripted", "input_tokens": 36, "output_tokens": 10, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}');
INSERT INTO "perdure_charges" VALUES('45656a4f911841058636c3f54f7dd88c','7984b26f1ed4455d875a37fbd2141d46',1.79820584641904807087e+09,'2','clerk',15,NULL,'{"model": "scripted", "input_tokens": 6, "output_tokens": 9, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}');
INSERT INTO "perdure_charges" VALUES('919dcb17ccff477ebb03ee7bd8c4d1aa','401741be7e3644068ba168aa34280254',1.79820584728749203679e+09,'2','boss',22,NULL,'{"model": "scripted", "input_tokens": 9, "output_tokens": 13, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}');
INSERT INTO "perdure_charges" VALUES('37d616b122c342ca9967043b851b80b6','401741be7e3644068ba168aa34280254',1.79820584815560889245e+09,'3.2','clerk',25,NULL,'{"model": "scripted", "input_tokens": 9, "output_tokens": 16, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}');
INSERT INTO "perdure_charges" VALUES('e24a736edffd465386e9c759246c769f','2c4e4f11aac046fba1ca27b8c460e30d',1.79820585084449791903e+09,'2','clerk',21,NULL,'{"model": "scripted", "input_tokens": 8, "output_tokens": 13, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}');
INSERT INTO "perdure_charges" VALUES('97ba6ba0192948b88bc95d5fc7739f27','2c4e4f11aac046fba1ca27b8c460e30d',1.79820585141513609884e+09,'5','clerk',37,NULL,'{"model": "scripted", "input_tokens": 32, "output_tokens": 5, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}');
INSERT INTO "perdure_charges" VALUES('083993242ad244c09f0e72ba8752e825','22756c5aecfb411a9a319ded7c0ca580',1.79820585259701704984e+09,'2','clerk',20,NULL,'{"model": "scripted", "input_tokens": 11, "output_tokens": 9, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}');
INSERT INTO "perdure_charges" VALUES('5bec91786dbd45d8b72fcaf514988646','22756c5aecfb411a9a319ded7c0ca580',1.79820585416703391072e+09,'4','clerk',37,NULL,'{"model": "scripted", "input_tokens": 25, "output_tokens": 12, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}');
INSERT INTO "perdure_charges" VALUES('7e645ef25ae14acd8a893b154daa6e5f','8bbda08698cb4aa696583ec7c14b520b',1.79820585482276797291e+09,'2','clerk',15,NULL,'{"model": "scripted", "input_tokens": 6, "output_tokens": 9, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}');
INSERT INTO "perdure_charges" VALUES('11e4de96b3714ba186ddf233b180d5b5','8bbda08698cb4aa696583ec7c14b520b',1.79820585589581489558e+09,'4','clerk',25,NULL,'{"model": "scripted", "input_tokens": 20, "output_tokens": 5, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}');
INSERT INTO "perdure_charges" VALUES('dce89fce44d44289887db6b7fbaab400','bb05a6320bef4691ad98523bb2448300',1.79820585705846095088e+09,'2','boss',23,NULL,'{"model": "scripted", "input_tokens": 9, "output_tokens": 14, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}');
INSERT INTO "perdure_charges" VALUES('106e0374e2ed4658b24724c9f0ec235e','bb05a6320bef4691ad98523bb2448300',1.79820585787978601448e+09,'3.2','clerk',25,NULL,'{"model": "scripted", "input_tokens": 9, "output_tokens": 16, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}');
INSERT INTO "perdure_charges" VALUES('db885c4d76944ac99f78f333c636d5b3','119f173861cb4ff39c1268baa4a24b85',1.79820586178146505362e+09,'2','clerk',25,NULL,'{"model": "scripted", "input_tokens": 9, "output_tokens": 16, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}');
INSERT INTO "perdure_charges" VALUES('708b2224baa94b669b2b7161be0fdfec','119f173861cb4ff39c1268baa4a24b85',1.79820586417565894121e+09,'8','clerk',25,NULL,'{"model": "scripted", "input_tokens": 9, "output_tokens": 16, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}');
INSERT INTO "perdure_charges" VALUES('03ae19b43d5949b9addd27701efe8079','07dbd6b6089c4d43b116fb020d733b83',1.79820586552882194517e+09,'2','clerk',13,NULL,'{"model": "scripted", "input_tokens": 5, "output_tokens": 8, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}');
CREATE TABLE perdure_checkpoints (
	run VARCHAR(32) NOT NULL, 
	number INTEGER NOT NULL, 
	step INTEGER NOT NULL, 
	node VARCHAR(200) NOT NULL, 
	label VARCHAR(200), 
	at DOUBLE NOT NULL, 
	state TEXT, 
	PRIMARY KEY (run, number), 
	CONSTRAINT uq_perdure_checkpoints_step UNIQUE (run, step)
);
INSERT INTO "perdure_checkpoints" VALUES('2b9f314092b446978d4edf6b4282bb14',1,1,'clerk',NULL,1.79820584091331195832e+09,'{"place": "a03d24f0309c5631efb37ed3", "base": 0, "head": null, "storage": null, "steps": 0, "opening": false, "progress": null, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('2b9f314092b446978d4edf6b4282bb14',2,2,'clerk',NULL,1.79820584156314706809e+09,'{"place": "a03d24f0309c5631efb37ed3", "base": 0, "head": "6d58d42ec2dc4b9bc6307bce", "storage": null, "steps": 0, "opening": false, "progress": {"node": "clerk", "model": 0, "strikes": 0, "calls": null}, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('2b9f314092b446978d4edf6b4282bb14',3,5,'clerk',NULL,1.79820584351895308497e+09,'{"place": "a03d24f0309c5631efb37ed3", "base": 0, "head": "50671857ab1446b84f14dc18", "storage": null, "steps": 1, "opening": false, "progress": {"node": "clerk", "model": 0, "strikes": 0, "calls": null}, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('7984b26f1ed4455d875a37fbd2141d46',1,1,'clerk',NULL,1.79820584618436288834e+09,'{"place": "7e5cb21dab3a4102575b36d1", "base": 0, "head": null, "storage": null, "steps": 0, "opening": false, "progress": null, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('7984b26f1ed4455d875a37fbd2141d46',2,2,'clerk',NULL,1.7982058463637180328e+09,'{"place": "7e5cb21dab3a4102575b36d1", "base": 0, "head": "fc62956eba0ee3b7e07c843b", "storage": null, "steps": 0, "opening": false, "progress": {"node": "clerk", "model": 0, "strikes": 0, "calls": null}, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('401741be7e3644068ba168aa34280254',1,1,'boss',NULL,1.79820584706339693073e+09,'{"place": "b86fa55c294d8301f4c694af", "base": 0, "head": null, "storage": null, "steps": 0, "opening": false, "progress": null, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('401741be7e3644068ba168aa34280254',2,2,'boss',NULL,1.79820584723526906965e+09,'{"place": "b86fa55c294d8301f4c694af", "base": 0, "head": "b92b8b5a42afebed8b05e37c", "storage": null, "steps": 0, "opening": false, "progress": {"node": "boss", "model": 0, "strikes": 0, "calls": null}, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('2c4e4f11aac046fba1ca27b8c460e30d',1,1,'clerk',NULL,1.79820585061521792408e+09,'{"place": "763c4c60c15dbee97cd3f034", "base": 0, "head": null, "storage": null, "steps": 0, "opening": false, "progress": null, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('2c4e4f11aac046fba1ca27b8c460e30d',2,2,'clerk',NULL,1798205850.79609,'{"place": "763c4c60c15dbee97cd3f034", "base": 0, "head": "708b4547510b59285a1d835c", "storage": null, "steps": 0, "opening": false, "progress": {"node": "clerk", "model": 0, "strikes": 0, "calls": null}, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('2c4e4f11aac046fba1ca27b8c460e30d',3,5,'clerk',NULL,1.79820585137970900529e+09,'{"place": "763c4c60c15dbee97cd3f034", "base": 0, "head": "991dfbb8beca518a7016172a", "storage": null, "steps": 1, "opening": false, "progress": {"node": "clerk", "model": 0, "strikes": 0, "calls": null}, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('22756c5aecfb411a9a319ded7c0ca580',1,1,'clerk',NULL,1.79820585242023897173e+09,'{"place": "171b80502e0d3172e2a55ca3", "base": 0, "head": null, "storage": null, "steps": 0, "opening": false, "progress": null, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('22756c5aecfb411a9a319ded7c0ca580',2,2,'clerk',NULL,1798205852.52314,'{"place": "171b80502e0d3172e2a55ca3", "base": 0, "head": "f6999e47a00b035c0bd7cac3", "storage": null, "steps": 0, "opening": false, "progress": {"node": "clerk", "model": 0, "strikes": 0, "calls": null}, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('22756c5aecfb411a9a319ded7c0ca580',3,4,'clerk',NULL,1.79820585415777492522e+09,'{"place": "171b80502e0d3172e2a55ca3", "base": 0, "head": "f97d863d9a62879738024025", "storage": null, "steps": 1, "opening": false, "progress": {"node": "clerk", "model": 0, "strikes": 0, "calls": null}, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('8bbda08698cb4aa696583ec7c14b520b',1,1,'clerk',NULL,1.7982058546541290283e+09,'{"place": "0fbc836a331caebbdb81dd35", "base": 0, "head": null, "storage": null, "steps": 0, "opening": false, "progress": null, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('8bbda08698cb4aa696583ec7c14b520b',2,2,'clerk',NULL,1.79820585479509091383e+09,'{"place": "0fbc836a331caebbdb81dd35", "base": 0, "head": "01393d419a31a96d3e55d636", "storage": null, "steps": 0, "opening": false, "progress": {"node": "clerk", "model": 0, "strikes": 0, "calls": null}, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('8bbda08698cb4aa696583ec7c14b520b',3,4,'clerk',NULL,1.79820585587184405326e+09,'{"place": "0fbc836a331caebbdb81dd35", "base": 0, "head": "c14039e24e0be868da143a70", "storage": null, "steps": 1, "opening": false, "progress": {"node": "clerk", "model": 0, "strikes": 0, "calls": null}, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('bb05a6320bef4691ad98523bb2448300',1,1,'boss',NULL,1.79820585677061605452e+09,'{"place": "c07580af6b10e51674ff1f06", "base": 0, "head": null, "storage": null, "steps": 0, "opening": false, "progress": null, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('bb05a6320bef4691ad98523bb2448300',2,2,'boss',NULL,1.79820585701130390169e+09,'{"place": "c07580af6b10e51674ff1f06", "base": 0, "head": "85c77edf0325e9ee3b07886c", "storage": null, "steps": 0, "opening": false, "progress": {"node": "boss", "model": 0, "strikes": 0, "calls": null}, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('119f173861cb4ff39c1268baa4a24b85',1,1,'clerk',NULL,1.7982058615673279762e+09,'{"place": "d31b6423961de726769d0759", "base": 0, "head": null, "storage": null, "steps": 0, "opening": false, "progress": null, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('119f173861cb4ff39c1268baa4a24b85',2,2,'clerk',NULL,1798205861.70868,'{"place": "d31b6423961de726769d0759", "base": 0, "head": "7dae28341820efd6338fc0a6", "storage": null, "steps": 0, "opening": false, "progress": {"node": "clerk", "model": 0, "strikes": 0, "calls": null}, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('119f173861cb4ff39c1268baa4a24b85',3,7,'clerk',NULL,1.79820586394815707213e+09,'{"place": "d31b6423961de726769d0759", "base": 0, "head": null, "storage": null, "steps": 0, "opening": false, "progress": null, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('119f173861cb4ff39c1268baa4a24b85',4,8,'clerk',NULL,1.79820586407869911198e+09,'{"place": "d31b6423961de726769d0759", "base": 0, "head": "1827f744fb515a8bf97238bc", "storage": null, "steps": 0, "opening": false, "progress": {"node": "clerk", "model": 0, "strikes": 0, "calls": null}, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('07dbd6b6089c4d43b116fb020d733b83',1,1,'clerk',NULL,1.79820586520116400719e+09,'{"place": "0b3862e839d805e95c7b0fa0", "base": 0, "head": null, "storage": null, "steps": 0, "opening": false, "progress": null, "result": null}');
INSERT INTO "perdure_checkpoints" VALUES('07dbd6b6089c4d43b116fb020d733b83',2,2,'clerk',NULL,1.798205865475425005e+09,'{"place": "0b3862e839d805e95c7b0fa0", "base": 0, "head": "d75c6c305cd2278d95f67d3d", "storage": null, "steps": 0, "opening": false, "progress": {"node": "clerk", "model": 0, "strikes": 0, "calls": null}, "result": null}');
CREATE TABLE perdure_events (
	run VARCHAR(32) NOT NULL, 
	number INTEGER NOT NULL, 
	"key" VARCHAR(24) NOT NULL, 
	kind VARCHAR(24) NOT NULL, 
	body TEXT, 
	PRIMARY KEY (run, number), 
	CONSTRAINT uq_perdure_events_key UNIQUE (run, "key")
);
INSERT INTO "perdure_events" VALUES('2b9f314092b446978d4edf6b4282bb14',1,'5a68dee10a8ccf0c43cf567f','run_started','{"number": 1, "run": "failed", "agent": "clerk", "step": "1", "kind": "run_started", "node": "clerk", "name": "clerk", "text": "", "at": "2026-12-25T13:37:20.839949Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('2b9f314092b446978d4edf6b4282bb14',2,'bc70a01d27273e462d5bcec4','node_started','{"number": 2, "run": "failed", "agent": "clerk", "step": "1", "kind": "node_started", "node": "clerk", "name": "", "text": "pay a & mail b; fail broke", "at": "2026-12-25T13:37:20.841613Z", "since": null, "visit": "0", "data": {"within": null}}');
INSERT INTO "perdure_events" VALUES('2b9f314092b446978d4edf6b4282bb14',3,'820130d5a1e9ad7362e255eb','model_called','{"number": 3, "run": "failed", "agent": "clerk", "step": "2", "kind": "model_called", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:21.598977Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('2b9f314092b446978d4edf6b4282bb14',4,'30405791044b9b6fa539d320','model_replied','{"number": 4, "run": "failed", "agent": "clerk", "step": "2", "kind": "model_replied", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:21.689273Z", "since": "2026-12-25T13:37:21.596008Z", "visit": "0", "data": {"usage": [{"model": "scripted", "input_tokens": 11, "output_tokens": 13, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}], "stop": "end", "key": 1}}');
INSERT INTO "perdure_events" VALUES('2b9f314092b446978d4edf6b4282bb14',5,'b32e21f78a06be77f866d8fb','tool_called','{"number": 5, "run": "failed", "agent": "clerk", "step": "3", "kind": "tool_called", "node": "clerk", "name": "pay", "text": "{\"what\": \"a\"}", "at": "2026-12-25T13:37:21.712675Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('2b9f314092b446978d4edf6b4282bb14',6,'3300338227ebebf04ec313c5','tool_called','{"number": 6, "run": "failed", "agent": "clerk", "step": "4", "kind": "tool_called", "node": "clerk", "name": "mail", "text": "{\"what\": \"b\"}", "at": "2026-12-25T13:37:21.718726Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('2b9f314092b446978d4edf6b4282bb14',8,'78661a5e68294252b76f3e04','tool_returned','{"number": 8, "run": "failed", "agent": "clerk", "step": "3", "kind": "tool_returned", "node": "clerk", "name": "pay", "text": "paid a", "at": "2026-12-25T13:37:22.895224Z", "since": "2026-12-25T13:37:22.685393Z", "visit": "0", "data": {"failed": false, "call": "737d95ea9"}}');
INSERT INTO "perdure_events" VALUES('2b9f314092b446978d4edf6b4282bb14',10,'f763a50549591aecaa36c222','tool_returned','{"number": 10, "run": "failed", "agent": "clerk", "step": "4", "kind": "tool_returned", "node": "clerk", "name": "mail", "text": "mailed b", "at": "2026-12-25T13:37:23.249861Z", "since": "2026-12-25T13:37:23.139269Z", "visit": "0", "data": {"failed": false, "call": "24758a4be"}}');
INSERT INTO "perdure_events" VALUES('2b9f314092b446978d4edf6b4282bb14',11,'e1ca977d4ad18fce83a04fb0','model_called','{"number": 11, "run": "failed", "agent": "clerk", "step": "5", "kind": "model_called", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:23.544366Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('2b9f314092b446978d4edf6b4282bb14',12,'c3830753a76a99bfb160ca87','model_replied','{"number": 12, "run": "failed", "agent": "clerk", "step": "5", "kind": "model_replied", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:23.567789Z", "since": "2026-12-25T13:37:23.543854Z", "visit": "0", "data": {"usage": [{"model": "scripted", "input_tokens": 36, "output_tokens": 10, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}], "stop": "end", "key": 1}}');
INSERT INTO "perdure_events" VALUES('2b9f314092b446978d4edf6b4282bb14',13,'ee54a32cd8cf316b3a867923','tool_called','{"number": 13, "run": "failed", "agent": "clerk", "step": "6", "kind": "tool_called", "node": "clerk", "name": "fail", "text": "{\"what\": \"broke\"}", "at": "2026-12-25T13:37:23.574772Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('2b9f314092b446978d4edf6b4282bb14',14,'be401a78291db7ab09832497','tool_returned','{"number": 14, "run": "failed", "agent": "clerk", "step": "6", "kind": "tool_returned", "node": "clerk", "name": "fail", "text": "broke", "at": "2026-12-25T13:37:23.855115Z", "since": "2026-12-25T13:37:23.818168Z", "visit": "0", "data": {"failed": true, "call": "ffbbe4ecd"}}');
INSERT INTO "perdure_events" VALUES('2b9f314092b446978d4edf6b4282bb14',15,'c001a981e1d0e14c9807382a','node_ended','{"number": 15, "run": "failed", "agent": "clerk", "step": "7", "kind": "node_ended", "node": "clerk", "name": "", "text": "broke", "at": "2026-12-25T13:37:24.087636Z", "since": "2026-12-25T13:37:14.985836Z", "visit": "0", "data": {"within": null, "failed": true}}');
INSERT INTO "perdure_events" VALUES('2b9f314092b446978d4edf6b4282bb14',16,'be18d946d29ee7a6643e261c','note','{"number": 16, "run": "failed", "agent": "clerk", "step": "4", "kind": "note", "node": "clerk", "name": "mail", "text": "mail has no undo, so it stands.", "at": "2026-12-25T13:37:24.719982Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('2b9f314092b446978d4edf6b4282bb14',17,'1df063500d6b7408840c71a6','undone','{"number": 17, "run": "failed", "agent": "clerk", "step": "3", "kind": "undone", "node": "clerk", "name": "pay", "text": "", "at": "2026-12-25T13:37:25.016830Z", "since": "2026-12-25T13:37:24.937045Z", "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('2b9f314092b446978d4edf6b4282bb14',18,'219fcc2783a4b0112ab816f6','run_ended','{"number": 18, "run": "failed", "agent": "clerk", "step": "10", "kind": "run_ended", "node": "", "name": "failed", "text": "broke", "at": "2026-12-25T13:37:25.444918Z", "since": "2026-12-25T13:37:14.985836Z", "visit": "", "data": null}');
INSERT INTO "perdure_events" VALUES('7984b26f1ed4455d875a37fbd2141d46',1,'5a68dee10a8ccf0c43cf567f','run_started','{"number": 1, "run": "approval", "agent": "clerk", "step": "1", "kind": "run_started", "node": "clerk", "name": "clerk", "text": "", "at": "2026-12-25T13:37:26.154103Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('7984b26f1ed4455d875a37fbd2141d46',2,'6a200449363e8f5599fb98d4','node_started','{"number": 2, "run": "approval", "agent": "clerk", "step": "1", "kind": "node_started", "node": "clerk", "name": "", "text": "wire c", "at": "2026-12-25T13:37:26.154258Z", "since": null, "visit": "0", "data": {"within": null}}');
INSERT INTO "perdure_events" VALUES('7984b26f1ed4455d875a37fbd2141d46',3,'820130d5a1e9ad7362e255eb','model_called','{"number": 3, "run": "approval", "agent": "clerk", "step": "2", "kind": "model_called", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:26.409184Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('7984b26f1ed4455d875a37fbd2141d46',4,'30405791044b9b6fa539d320','model_replied','{"number": 4, "run": "approval", "agent": "clerk", "step": "2", "kind": "model_replied", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:26.428975Z", "since": "2026-12-25T13:37:26.402546Z", "visit": "0", "data": {"usage": [{"model": "scripted", "input_tokens": 6, "output_tokens": 9, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}], "stop": "end", "key": 1}}');
INSERT INTO "perdure_events" VALUES('7984b26f1ed4455d875a37fbd2141d46',5,'3f6b97f37ad8d2e7a4cf9a3e','tool_called','{"number": 5, "run": "approval", "agent": "clerk", "step": "3", "kind": "tool_called", "node": "clerk", "name": "wire", "text": "{\"what\": \"c\"}", "at": "2026-12-25T13:37:26.436712Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('401741be7e3644068ba168aa34280254',1,'2de760a499a8b016e82a415c','run_started','{"number": 1, "run": "branch", "agent": "boss", "step": "1", "kind": "run_started", "node": "boss", "name": "boss", "text": "", "at": "2026-12-25T13:37:27.001982Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('401741be7e3644068ba168aa34280254',2,'824d299f79ddd0833f33f653','node_started','{"number": 2, "run": "branch", "agent": "boss", "step": "1", "kind": "node_started", "node": "boss", "name": "", "text": "pay d & ask more", "at": "2026-12-25T13:37:27.008308Z", "since": null, "visit": "0", "data": {"within": null}}');
INSERT INTO "perdure_events" VALUES('401741be7e3644068ba168aa34280254',3,'820130d5a1e9ad7362e255eb','model_called','{"number": 3, "run": "branch", "agent": "boss", "step": "2", "kind": "model_called", "node": "boss", "name": "scripted", "text": "", "at": "2026-12-25T13:37:27.249203Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('401741be7e3644068ba168aa34280254',4,'30405791044b9b6fa539d320','model_replied','{"number": 4, "run": "branch", "agent": "boss", "step": "2", "kind": "model_replied", "node": "boss", "name": "scripted", "text": "", "at": "2026-12-25T13:37:27.288198Z", "since": "2026-12-25T13:37:27.246728Z", "visit": "0", "data": {"usage": [{"model": "scripted", "input_tokens": 9, "output_tokens": 13, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}], "stop": "end", "key": 1}}');
INSERT INTO "perdure_events" VALUES('401741be7e3644068ba168aa34280254',5,'f0af91524a7f6cd0c53ba918','node_started','{"number": 5, "run": "branch", "agent": "boss", "step": "3.1", "kind": "node_started", "node": "clerk", "name": "", "text": "pay d & ask more", "at": "2026-12-25T13:37:27.928526Z", "since": null, "visit": "2-0-401741", "data": {"within": "0"}}');
INSERT INTO "perdure_events" VALUES('401741be7e3644068ba168aa34280254',6,'4fa554dc4596dab9a33006b9','model_called','{"number": 6, "run": "branch", "agent": "boss", "step": "3.2", "kind": "model_called", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:28.132513Z", "since": null, "visit": "2-0-401741", "data": null}');
INSERT INTO "perdure_events" VALUES('401741be7e3644068ba168aa34280254',7,'da4af73e3fcae1c4a186b0c3','model_replied','{"number": 7, "run": "branch", "agent": "boss", "step": "3.2", "kind": "model_replied", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:28.162304Z", "since": "2026-12-25T13:37:28.131991Z", "visit": "2-0-401741", "data": {"usage": [{"model": "scripted", "input_tokens": 9, "output_tokens": 16, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}], "stop": "end", "key": 1}}');
INSERT INTO "perdure_events" VALUES('401741be7e3644068ba168aa34280254',8,'1214016c22b7fc438860cc92','tool_called','{"number": 8, "run": "branch", "agent": "boss", "step": "3.3", "kind": "tool_called", "node": "clerk", "name": "pay", "text": "{\"what\": \"d\"}", "at": "2026-12-25T13:37:28.163350Z", "since": null, "visit": "2-0-401741", "data": null}');
INSERT INTO "perdure_events" VALUES('401741be7e3644068ba168aa34280254',10,'c4128f4c64e384539509ca45','tool_returned','{"number": 10, "run": "branch", "agent": "boss", "step": "3.3", "kind": "tool_returned", "node": "clerk", "name": "pay", "text": "paid d", "at": "2026-12-25T13:37:28.511730Z", "since": "2026-12-25T13:37:28.408826Z", "visit": "2-0-401741", "data": {"failed": false, "call": "fac0e3f65"}}');
INSERT INTO "perdure_events" VALUES('2c4e4f11aac046fba1ca27b8c460e30d',1,'5a68dee10a8ccf0c43cf567f','run_started','{"number": 1, "run": "turn", "agent": "clerk", "step": "1", "kind": "run_started", "node": "clerk", "name": "clerk", "text": "", "at": "2026-12-25T13:37:30.565527Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('2c4e4f11aac046fba1ca27b8c460e30d',2,'8e7b07cab0532ee31cbe0920','node_started','{"number": 2, "run": "turn", "agent": "clerk", "step": "1", "kind": "node_started", "node": "clerk", "name": "", "text": "look e & look f", "at": "2026-12-25T13:37:30.565634Z", "since": null, "visit": "0", "data": {"within": null}}');
INSERT INTO "perdure_events" VALUES('2c4e4f11aac046fba1ca27b8c460e30d',3,'820130d5a1e9ad7362e255eb','model_called','{"number": 3, "run": "turn", "agent": "clerk", "step": "2", "kind": "model_called", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:30.831578Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('2c4e4f11aac046fba1ca27b8c460e30d',4,'30405791044b9b6fa539d320','model_replied','{"number": 4, "run": "turn", "agent": "clerk", "step": "2", "kind": "model_replied", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:30.849679Z", "since": "2026-12-25T13:37:30.814123Z", "visit": "0", "data": {"usage": [{"model": "scripted", "input_tokens": 8, "output_tokens": 13, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}], "stop": "end", "key": 1}}');
INSERT INTO "perdure_events" VALUES('2c4e4f11aac046fba1ca27b8c460e30d',5,'3eae05b78fe1c7271360a729','tool_called','{"number": 5, "run": "turn", "agent": "clerk", "step": "3", "kind": "tool_called", "node": "clerk", "name": "look", "text": "{\"what\": \"e\"}", "at": "2026-12-25T13:37:30.856260Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('2c4e4f11aac046fba1ca27b8c460e30d',6,'54bfb6c0c94d4fb7e3174045','tool_called','{"number": 6, "run": "turn", "agent": "clerk", "step": "4", "kind": "tool_called", "node": "clerk", "name": "look", "text": "{\"what\": \"f\"}", "at": "2026-12-25T13:37:30.858929Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('2c4e4f11aac046fba1ca27b8c460e30d',7,'82cea0030c12893885dc936f','tool_returned','{"number": 7, "run": "turn", "agent": "clerk", "step": "3", "kind": "tool_returned", "node": "clerk", "name": "look", "text": "saw e", "at": "2026-12-25T13:37:31.086681Z", "since": "2026-12-25T13:37:31.068691Z", "visit": "0", "data": {"failed": false, "call": "0486ec49d"}}');
INSERT INTO "perdure_events" VALUES('2c4e4f11aac046fba1ca27b8c460e30d',8,'d116e9577d5b6234d8dd06ea','tool_returned','{"number": 8, "run": "turn", "agent": "clerk", "step": "4", "kind": "tool_returned", "node": "clerk", "name": "look", "text": "saw f", "at": "2026-12-25T13:37:31.103238Z", "since": "2026-12-25T13:37:31.075791Z", "visit": "0", "data": {"failed": false, "call": "40498e8a2"}}');
INSERT INTO "perdure_events" VALUES('2c4e4f11aac046fba1ca27b8c460e30d',9,'e1ca977d4ad18fce83a04fb0','model_called','{"number": 9, "run": "turn", "agent": "clerk", "step": "5", "kind": "model_called", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:31.393236Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('2c4e4f11aac046fba1ca27b8c460e30d',10,'8ede39b2d315ea5a57fcc18f','text','{"number": 10, "run": "turn", "agent": "clerk", "step": "5", "kind": "text", "node": "clerk", "name": "", "text": "done", "at": "2026-12-25T13:37:31.416237Z", "since": null, "visit": "0", "data": {"key": "4e2ecfeb175d461f82daced97ad3bcb7"}}');
INSERT INTO "perdure_events" VALUES('2c4e4f11aac046fba1ca27b8c460e30d',11,'c5cb0dd7d3520c764628f7fd','model_replied','{"number": 11, "run": "turn", "agent": "clerk", "step": "5", "kind": "model_replied", "node": "clerk", "name": "scripted", "text": "done", "at": "2026-12-25T13:37:31.416668Z", "since": "2026-12-25T13:37:31.392655Z", "visit": "0", "data": {"usage": [{"model": "scripted", "input_tokens": 32, "output_tokens": 5, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}], "stop": "end", "key": 1}}');
INSERT INTO "perdure_events" VALUES('2c4e4f11aac046fba1ca27b8c460e30d',12,'2ec81320d7fc608a4a1b630d','node_ended','{"number": 12, "run": "turn", "agent": "clerk", "step": "6", "kind": "node_ended", "node": "clerk", "name": "", "text": "done", "at": "2026-12-25T13:37:31.605759Z", "since": "2026-12-25T13:37:29.905200Z", "visit": "0", "data": {"within": null, "failed": false}}');
INSERT INTO "perdure_events" VALUES('2c4e4f11aac046fba1ca27b8c460e30d',13,'96b95ac88e06f67c4997f40e','run_ended','{"number": 13, "run": "turn", "agent": "clerk", "step": "7", "kind": "run_ended", "node": "", "name": "succeeded", "text": "done", "at": "2026-12-25T13:37:31.717358Z", "since": "2026-12-25T13:37:29.905200Z", "visit": "", "data": null}');
INSERT INTO "perdure_events" VALUES('22756c5aecfb411a9a319ded7c0ca580',1,'5a68dee10a8ccf0c43cf567f','run_started','{"number": 1, "run": "continued", "agent": "clerk", "step": "1", "kind": "run_started", "node": "clerk", "name": "clerk", "text": "", "at": "2026-12-25T13:37:32.411008Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('22756c5aecfb411a9a319ded7c0ca580',2,'f7f68a8e3d18329c831f56f8','node_started','{"number": 2, "run": "continued", "agent": "clerk", "step": "1", "kind": "node_started", "node": "clerk", "name": "", "text": "book g; ask more; pay h", "at": "2026-12-25T13:37:32.412012Z", "since": null, "visit": "0", "data": {"within": null}}');
INSERT INTO "perdure_events" VALUES('22756c5aecfb411a9a319ded7c0ca580',3,'820130d5a1e9ad7362e255eb','model_called','{"number": 3, "run": "continued", "agent": "clerk", "step": "2", "kind": "model_called", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:32.584155Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('22756c5aecfb411a9a319ded7c0ca580',4,'30405791044b9b6fa539d320','model_replied','{"number": 4, "run": "continued", "agent": "clerk", "step": "2", "kind": "model_replied", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:32.597672Z", "since": "2026-12-25T13:37:32.549546Z", "visit": "0", "data": {"usage": [{"model": "scripted", "input_tokens": 11, "output_tokens": 9, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}], "stop": "end", "key": 1}}');
INSERT INTO "perdure_events" VALUES('22756c5aecfb411a9a319ded7c0ca580',5,'3e764f2f8285e67f50df592d','tool_called','{"number": 5, "run": "continued", "agent": "clerk", "step": "3", "kind": "tool_called", "node": "clerk", "name": "book", "text": "{\"what\": \"g\"}", "at": "2026-12-25T13:37:32.600621Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('22756c5aecfb411a9a319ded7c0ca580',7,'2c6e881c67977da87f9a1631','tool_returned','{"number": 7, "run": "continued", "agent": "clerk", "step": "3", "kind": "tool_returned", "node": "clerk", "name": "book", "text": "booked g", "at": "2026-12-25T13:37:32.901212Z", "since": "2026-12-25T13:37:32.779265Z", "visit": "0", "data": {"failed": false, "call": "438c0504f"}}');
INSERT INTO "perdure_events" VALUES('22756c5aecfb411a9a319ded7c0ca580',8,'2491d2b422118355ace9628d','model_called','{"number": 8, "run": "continued", "agent": "clerk", "step": "4", "kind": "model_called", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:34.165617Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('22756c5aecfb411a9a319ded7c0ca580',9,'0b531f0a512e97155087760c','model_replied','{"number": 9, "run": "continued", "agent": "clerk", "step": "4", "kind": "model_replied", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:34.167543Z", "since": "2026-12-25T13:37:34.165108Z", "visit": "0", "data": {"usage": [{"model": "scripted", "input_tokens": 25, "output_tokens": 12, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}], "stop": "end", "key": 1}}');
INSERT INTO "perdure_events" VALUES('8bbda08698cb4aa696583ec7c14b520b',1,'5a68dee10a8ccf0c43cf567f','run_started','{"number": 1, "run": "approved", "agent": "clerk", "step": "1", "kind": "run_started", "node": "clerk", "name": "clerk", "text": "", "at": "2026-12-25T13:37:34.643940Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('8bbda08698cb4aa696583ec7c14b520b',2,'1f2c525104071a871192373d','node_started','{"number": 2, "run": "approved", "agent": "clerk", "step": "1", "kind": "node_started", "node": "clerk", "name": "", "text": "wire i", "at": "2026-12-25T13:37:34.644081Z", "since": null, "visit": "0", "data": {"within": null}}');
INSERT INTO "perdure_events" VALUES('8bbda08698cb4aa696583ec7c14b520b',3,'820130d5a1e9ad7362e255eb','model_called','{"number": 3, "run": "approved", "agent": "clerk", "step": "2", "kind": "model_called", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:34.812910Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('8bbda08698cb4aa696583ec7c14b520b',4,'30405791044b9b6fa539d320','model_replied','{"number": 4, "run": "approved", "agent": "clerk", "step": "2", "kind": "model_replied", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:34.823442Z", "since": "2026-12-25T13:37:34.809864Z", "visit": "0", "data": {"usage": [{"model": "scripted", "input_tokens": 6, "output_tokens": 9, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}], "stop": "end", "key": 1}}');
INSERT INTO "perdure_events" VALUES('8bbda08698cb4aa696583ec7c14b520b',5,'89ca4f22ac285c51e1352f5f','tool_called','{"number": 5, "run": "approved", "agent": "clerk", "step": "3", "kind": "tool_called", "node": "clerk", "name": "wire", "text": "{\"what\": \"i\"}", "at": "2026-12-25T13:37:34.828128Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('8bbda08698cb4aa696583ec7c14b520b',7,'af5a255bd8a27f621fd25236','tool_returned','{"number": 7, "run": "approved", "agent": "clerk", "step": "3", "kind": "tool_returned", "node": "clerk", "name": "wire", "text": "wired i", "at": "2026-12-25T13:37:35.562377Z", "since": "2026-12-25T13:37:35.384111Z", "visit": "0", "data": {"failed": false, "call": "6b36ba062"}}');
INSERT INTO "perdure_events" VALUES('8bbda08698cb4aa696583ec7c14b520b',8,'2491d2b422118355ace9628d','model_called','{"number": 8, "run": "approved", "agent": "clerk", "step": "4", "kind": "model_called", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:35.884848Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('8bbda08698cb4aa696583ec7c14b520b',9,'5e0ea3a0030bc6562ea2f905','text','{"number": 9, "run": "approved", "agent": "clerk", "step": "4", "kind": "text", "node": "clerk", "name": "", "text": "done", "at": "2026-12-25T13:37:35.897324Z", "since": null, "visit": "0", "data": {"key": "20ddbccb3fd044c694fe470297a0df8a"}}');
INSERT INTO "perdure_events" VALUES('8bbda08698cb4aa696583ec7c14b520b',10,'79003c4ed0b8e222a0706fa9','model_replied','{"number": 10, "run": "approved", "agent": "clerk", "step": "4", "kind": "model_replied", "node": "clerk", "name": "scripted", "text": "done", "at": "2026-12-25T13:37:35.897662Z", "since": "2026-12-25T13:37:35.883777Z", "visit": "0", "data": {"usage": [{"model": "scripted", "input_tokens": 20, "output_tokens": 5, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}], "stop": "end", "key": 1}}');
INSERT INTO "perdure_events" VALUES('8bbda08698cb4aa696583ec7c14b520b',11,'d8a54bfb6dbc1f159fd329d9','node_ended','{"number": 11, "run": "approved", "agent": "clerk", "step": "5", "kind": "node_ended", "node": "clerk", "name": "", "text": "done", "at": "2026-12-25T13:37:36.115206Z", "since": "2026-12-25T13:37:34.442337Z", "visit": "0", "data": {"within": null, "failed": false}}');
INSERT INTO "perdure_events" VALUES('8bbda08698cb4aa696583ec7c14b520b',12,'d0a4b6910b0b2030d11779dd','run_ended','{"number": 12, "run": "approved", "agent": "clerk", "step": "6", "kind": "run_ended", "node": "", "name": "succeeded", "text": "done", "at": "2026-12-25T13:37:36.275847Z", "since": "2026-12-25T13:37:34.442337Z", "visit": "", "data": null}');
INSERT INTO "perdure_events" VALUES('bb05a6320bef4691ad98523bb2448300',1,'2de760a499a8b016e82a415c','run_started','{"number": 1, "run": "cancelled", "agent": "boss", "step": "1", "kind": "run_started", "node": "boss", "name": "boss", "text": "", "at": "2026-12-25T13:37:36.757141Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('bb05a6320bef4691ad98523bb2448300',2,'aeb9d31f248907ceaf8d7732','node_started','{"number": 2, "run": "cancelled", "agent": "boss", "step": "1", "kind": "node_started", "node": "boss", "name": "", "text": "book j & ask more", "at": "2026-12-25T13:37:36.757291Z", "since": null, "visit": "0", "data": {"within": null}}');
INSERT INTO "perdure_events" VALUES('bb05a6320bef4691ad98523bb2448300',3,'820130d5a1e9ad7362e255eb','model_called','{"number": 3, "run": "cancelled", "agent": "boss", "step": "2", "kind": "model_called", "node": "boss", "name": "scripted", "text": "", "at": "2026-12-25T13:37:37.041693Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('bb05a6320bef4691ad98523bb2448300',4,'30405791044b9b6fa539d320','model_replied','{"number": 4, "run": "cancelled", "agent": "boss", "step": "2", "kind": "model_replied", "node": "boss", "name": "scripted", "text": "", "at": "2026-12-25T13:37:37.058935Z", "since": "2026-12-25T13:37:37.038711Z", "visit": "0", "data": {"usage": [{"model": "scripted", "input_tokens": 9, "output_tokens": 14, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}], "stop": "end", "key": 1}}');
INSERT INTO "perdure_events" VALUES('bb05a6320bef4691ad98523bb2448300',5,'e29451e052c40f3409b6a7cd','node_started','{"number": 5, "run": "cancelled", "agent": "boss", "step": "3.1", "kind": "node_started", "node": "clerk", "name": "", "text": "book j & ask more", "at": "2026-12-25T13:37:37.664078Z", "since": null, "visit": "2-0-bb05a6", "data": {"within": "0"}}');
INSERT INTO "perdure_events" VALUES('bb05a6320bef4691ad98523bb2448300',6,'19e5ea3bca30d05be869519f','model_called','{"number": 6, "run": "cancelled", "agent": "boss", "step": "3.2", "kind": "model_called", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:37.864493Z", "since": null, "visit": "2-0-bb05a6", "data": null}');
INSERT INTO "perdure_events" VALUES('bb05a6320bef4691ad98523bb2448300',7,'a39f1f05d8fa71fa48158a20','model_replied','{"number": 7, "run": "cancelled", "agent": "boss", "step": "3.2", "kind": "model_replied", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:37.880578Z", "since": "2026-12-25T13:37:37.860365Z", "visit": "2-0-bb05a6", "data": {"usage": [{"model": "scripted", "input_tokens": 9, "output_tokens": 16, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}], "stop": "end", "key": 1}}');
INSERT INTO "perdure_events" VALUES('bb05a6320bef4691ad98523bb2448300',8,'a98d844deabff3a456eb9f56','tool_called','{"number": 8, "run": "cancelled", "agent": "boss", "step": "3.3", "kind": "tool_called", "node": "clerk", "name": "book", "text": "{\"what\": \"j\"}", "at": "2026-12-25T13:37:37.883661Z", "since": null, "visit": "2-0-bb05a6", "data": null}');
INSERT INTO "perdure_events" VALUES('bb05a6320bef4691ad98523bb2448300',10,'d591d2ed9e86ac05a7663eae','tool_returned','{"number": 10, "run": "cancelled", "agent": "boss", "step": "3.3", "kind": "tool_returned", "node": "clerk", "name": "book", "text": "booked j", "at": "2026-12-25T13:37:38.220649Z", "since": "2026-12-25T13:37:38.139712Z", "visit": "2-0-bb05a6", "data": {"failed": false, "call": "eac760d48"}}');
INSERT INTO "perdure_events" VALUES('bb05a6320bef4691ad98523bb2448300',11,'30cd105fe30231e4b6833418','undone','{"number": 11, "run": "cancelled", "agent": "boss", "step": "3.3", "kind": "undone", "node": "clerk", "name": "book", "text": "", "at": "2026-12-25T13:37:40.468481Z", "since": "2026-12-25T13:37:40.357032Z", "visit": "2-0-bb05a6", "data": null}');
INSERT INTO "perdure_events" VALUES('bb05a6320bef4691ad98523bb2448300',12,'249d57e9ca8c107f9ed71adc','run_ended','{"number": 12, "run": "cancelled", "agent": "boss", "step": "6", "kind": "run_ended", "node": "", "name": "cancelled", "text": "", "at": "2026-12-25T13:37:41.034222Z", "since": "2026-12-25T13:37:36.502406Z", "visit": "", "data": null}');
INSERT INTO "perdure_events" VALUES('119f173861cb4ff39c1268baa4a24b85',1,'5a68dee10a8ccf0c43cf567f','run_started','{"number": 1, "run": "rolled-back", "agent": "clerk", "step": "1", "kind": "run_started", "node": "clerk", "name": "clerk", "text": "", "at": "2026-12-25T13:37:41.549687Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('119f173861cb4ff39c1268baa4a24b85',2,'8061b6a88214e5ad073591aa','node_started','{"number": 2, "run": "rolled-back", "agent": "clerk", "step": "1", "kind": "node_started", "node": "clerk", "name": "", "text": "pay k & ask more", "at": "2026-12-25T13:37:41.549824Z", "since": null, "visit": "0", "data": {"within": null}}');
INSERT INTO "perdure_events" VALUES('119f173861cb4ff39c1268baa4a24b85',3,'820130d5a1e9ad7362e255eb','model_called','{"number": 3, "run": "rolled-back", "agent": "clerk", "step": "2", "kind": "model_called", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:41.756456Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('119f173861cb4ff39c1268baa4a24b85',4,'30405791044b9b6fa539d320','model_replied','{"number": 4, "run": "rolled-back", "agent": "clerk", "step": "2", "kind": "model_replied", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:41.782575Z", "since": "2026-12-25T13:37:41.755027Z", "visit": "0", "data": {"usage": [{"model": "scripted", "input_tokens": 9, "output_tokens": 16, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}], "stop": "end", "key": 1}}');
INSERT INTO "perdure_events" VALUES('119f173861cb4ff39c1268baa4a24b85',5,'b5bfcdc592ea2b05aa040d87','tool_called','{"number": 5, "run": "rolled-back", "agent": "clerk", "step": "3", "kind": "tool_called", "node": "clerk", "name": "pay", "text": "{\"what\": \"k\"}", "at": "2026-12-25T13:37:41.791048Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('119f173861cb4ff39c1268baa4a24b85',7,'ccc57113bd8dc915307c0ffb','tool_returned','{"number": 7, "run": "rolled-back", "agent": "clerk", "step": "3", "kind": "tool_returned", "node": "clerk", "name": "pay", "text": "paid k", "at": "2026-12-25T13:37:42.178799Z", "since": "2026-12-25T13:37:42.053356Z", "visit": "0", "data": {"failed": false, "call": "2b7bcc66a"}}');
INSERT INTO "perdure_events" VALUES('119f173861cb4ff39c1268baa4a24b85',8,'1df063500d6b7408840c71a6','undone','{"number": 8, "run": "rolled-back", "agent": "clerk", "step": "3", "kind": "undone", "node": "clerk", "name": "pay", "text": "", "at": "2026-12-25T13:37:43.401857Z", "since": "2026-12-25T13:37:43.356891Z", "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('119f173861cb4ff39c1268baa4a24b85',9,'120871df8901997d54dc560c','rolled_back','{"number": 9, "run": "rolled-back", "agent": "clerk", "step": "6", "kind": "rolled_back", "node": "", "name": "", "text": "to checkpoint 1, before clerk", "at": "2026-12-25T13:37:43.739602Z", "since": null, "visit": "", "data": null}');
INSERT INTO "perdure_events" VALUES('119f173861cb4ff39c1268baa4a24b85',10,'a4f3682d889b92034af36efc','model_called','{"number": 10, "run": "rolled-back", "agent": "clerk", "step": "8", "kind": "model_called", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:44.161865Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('119f173861cb4ff39c1268baa4a24b85',11,'682cf82e8cbdb1c1452876a5','model_replied','{"number": 11, "run": "rolled-back", "agent": "clerk", "step": "8", "kind": "model_replied", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:44.180810Z", "since": "2026-12-25T13:37:44.145770Z", "visit": "0", "data": {"usage": [{"model": "scripted", "input_tokens": 9, "output_tokens": 16, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}], "stop": "end", "key": 1}}');
INSERT INTO "perdure_events" VALUES('119f173861cb4ff39c1268baa4a24b85',12,'130b4ec0010952cf10131e68','tool_called','{"number": 12, "run": "rolled-back", "agent": "clerk", "step": "9", "kind": "tool_called", "node": "clerk", "name": "pay", "text": "{\"what\": \"k\"}", "at": "2026-12-25T13:37:44.186450Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('119f173861cb4ff39c1268baa4a24b85',14,'fa468c606459176f6cdba5c6','tool_returned','{"number": 14, "run": "rolled-back", "agent": "clerk", "step": "9", "kind": "tool_returned", "node": "clerk", "name": "pay", "text": "paid k", "at": "2026-12-25T13:37:44.530876Z", "since": "2026-12-25T13:37:44.363696Z", "visit": "0", "data": {"failed": false, "call": "49bc84594"}}');
INSERT INTO "perdure_events" VALUES('07dbd6b6089c4d43b116fb020d733b83',1,'5a68dee10a8ccf0c43cf567f','run_started','{"number": 1, "run": "unknown", "agent": "clerk", "step": "1", "kind": "run_started", "node": "clerk", "name": "clerk", "text": "", "at": "2026-12-25T13:37:45.155051Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('07dbd6b6089c4d43b116fb020d733b83',2,'84b487a51acbb2dccb900388','node_started','{"number": 2, "run": "unknown", "agent": "clerk", "step": "1", "kind": "node_started", "node": "clerk", "name": "", "text": "pay l", "at": "2026-12-25T13:37:45.157603Z", "since": null, "visit": "0", "data": {"within": null}}');
INSERT INTO "perdure_events" VALUES('07dbd6b6089c4d43b116fb020d733b83',3,'820130d5a1e9ad7362e255eb','model_called','{"number": 3, "run": "unknown", "agent": "clerk", "step": "2", "kind": "model_called", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:45.508795Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('07dbd6b6089c4d43b116fb020d733b83',4,'30405791044b9b6fa539d320','model_replied','{"number": 4, "run": "unknown", "agent": "clerk", "step": "2", "kind": "model_replied", "node": "clerk", "name": "scripted", "text": "", "at": "2026-12-25T13:37:45.531803Z", "since": "2026-12-25T13:37:45.508325Z", "visit": "0", "data": {"usage": [{"model": "scripted", "input_tokens": 5, "output_tokens": 8, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}], "stop": "end", "key": 1}}');
INSERT INTO "perdure_events" VALUES('07dbd6b6089c4d43b116fb020d733b83',5,'66963a1945f122d969a0ea6b','tool_called','{"number": 5, "run": "unknown", "agent": "clerk", "step": "3", "kind": "tool_called", "node": "clerk", "name": "pay", "text": "{\"what\": \"l\"}", "at": "2026-12-25T13:37:45.537412Z", "since": null, "visit": "0", "data": null}');
INSERT INTO "perdure_events" VALUES('07dbd6b6089c4d43b116fb020d733b83',7,'ae481fd806a26522c7ee2fb3','paused','{"number": 7, "run": "unknown", "agent": "clerk", "step": "3", "kind": "paused", "node": "clerk", "name": "tool:pay", "text": "The outcome of pay (step 3) is unknown. It raised ConnectionError (world.py, line 64): the line went dead. Check whether it took effect, then resolve it as done or not done.", "at": "2026-12-25T13:37:45.882577Z", "since": null, "visit": "0", "data": {"key": "54e941f8c833483f89cccb14abddab27"}}');
CREATE TABLE perdure_links (
	id VARCHAR(24) NOT NULL, 
	run VARCHAR(32) NOT NULL, 
	parent VARCHAR(24), 
	value VARCHAR(24) NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "perdure_links" VALUES('6d58d42ec2dc4b9bc6307bce','2b9f314092b446978d4edf6b4282bb14',NULL,'51f22c78113dd72891132e6f');
INSERT INTO "perdure_links" VALUES('fc84128904a8c768c1b367f1','2b9f314092b446978d4edf6b4282bb14','6d58d42ec2dc4b9bc6307bce','212b34d3f13992fd8bad7444');
INSERT INTO "perdure_links" VALUES('7d4c375cfc01ee7b90dc4e28','2b9f314092b446978d4edf6b4282bb14','fc84128904a8c768c1b367f1','0501101d114503cb3f0d098e');
INSERT INTO "perdure_links" VALUES('50671857ab1446b84f14dc18','2b9f314092b446978d4edf6b4282bb14','7d4c375cfc01ee7b90dc4e28','11e304f8ec176285ee14d463');
INSERT INTO "perdure_links" VALUES('444c7fdd7a441314f9f1ccfb','2b9f314092b446978d4edf6b4282bb14','50671857ab1446b84f14dc18','974c97b0424bac6ab776f8cd');
INSERT INTO "perdure_links" VALUES('9a6ebe253eb1ac23089fbbc5','2b9f314092b446978d4edf6b4282bb14','444c7fdd7a441314f9f1ccfb','517a1c1ef7384af21b51a1d3');
INSERT INTO "perdure_links" VALUES('f8494a940ed16b07d44d9a1c','2b9f314092b446978d4edf6b4282bb14','9a6ebe253eb1ac23089fbbc5','d2bfe5b0ea9600be167c827f');
INSERT INTO "perdure_links" VALUES('17faa463f106e82dcfec0769','2b9f314092b446978d4edf6b4282bb14','f8494a940ed16b07d44d9a1c','544ea602b1d91d71f6e446de');
INSERT INTO "perdure_links" VALUES('d4fe85cf64acc8561cd483bf','2b9f314092b446978d4edf6b4282bb14','17faa463f106e82dcfec0769','2a1b83f4c9452b1ddb5e7e04');
INSERT INTO "perdure_links" VALUES('fc62956eba0ee3b7e07c843b','7984b26f1ed4455d875a37fbd2141d46',NULL,'1184304380ae8827218e1fa7');
INSERT INTO "perdure_links" VALUES('3477497f4b6bcdb5314031ae','7984b26f1ed4455d875a37fbd2141d46','fc62956eba0ee3b7e07c843b','431de9c07be9789d6c171f2d');
INSERT INTO "perdure_links" VALUES('b92b8b5a42afebed8b05e37c','401741be7e3644068ba168aa34280254',NULL,'58195fb85269ebb95151fc7b');
INSERT INTO "perdure_links" VALUES('5abe465125960d16c1ded0b4','401741be7e3644068ba168aa34280254','b92b8b5a42afebed8b05e37c','cb7851d7a4ef206369172764');
INSERT INTO "perdure_links" VALUES('acbe578ba784a0d71ab5a3bf','401741be7e3644068ba168aa34280254',NULL,'1be3b975a766bfdc384d0e71');
INSERT INTO "perdure_links" VALUES('26de6db9c857d6f3eaf793d3','401741be7e3644068ba168aa34280254','acbe578ba784a0d71ab5a3bf','68685c8cbf52e8874687a9b3');
INSERT INTO "perdure_links" VALUES('708b4547510b59285a1d835c','2c4e4f11aac046fba1ca27b8c460e30d',NULL,'27ac5c2cc76682dfa8335d5e');
INSERT INTO "perdure_links" VALUES('02ce13055833ec9bb6e366a9','2c4e4f11aac046fba1ca27b8c460e30d','708b4547510b59285a1d835c','5cbb24b8fc5469769a6fe62c');
INSERT INTO "perdure_links" VALUES('5b1a990abc2c6198eb7b3bca','2c4e4f11aac046fba1ca27b8c460e30d','02ce13055833ec9bb6e366a9','7bcf21be7174dc4eedf00f35');
INSERT INTO "perdure_links" VALUES('991dfbb8beca518a7016172a','2c4e4f11aac046fba1ca27b8c460e30d','5b1a990abc2c6198eb7b3bca','8999eb3b25004df798c851ea');
INSERT INTO "perdure_links" VALUES('7198e4b113234cffee5233d3','2c4e4f11aac046fba1ca27b8c460e30d','991dfbb8beca518a7016172a','e3b14f34949a1174cdb54ace');
INSERT INTO "perdure_links" VALUES('f6999e47a00b035c0bd7cac3','22756c5aecfb411a9a319ded7c0ca580',NULL,'79191cc6e7f4069cc3b4bd6c');
INSERT INTO "perdure_links" VALUES('bced574901b42db870fb33bd','22756c5aecfb411a9a319ded7c0ca580','f6999e47a00b035c0bd7cac3','0a5a60887988fd3b6e1a558f');
INSERT INTO "perdure_links" VALUES('f97d863d9a62879738024025','22756c5aecfb411a9a319ded7c0ca580','bced574901b42db870fb33bd','de49ad14c1fa4d31d6aeec15');
INSERT INTO "perdure_links" VALUES('9888c692586c7b69881909eb','22756c5aecfb411a9a319ded7c0ca580','f97d863d9a62879738024025','ff8dc00ab24b01d0aa471ef2');
INSERT INTO "perdure_links" VALUES('01393d419a31a96d3e55d636','8bbda08698cb4aa696583ec7c14b520b',NULL,'99a700ea93bbe0c014ad5bab');
INSERT INTO "perdure_links" VALUES('8649c01a4359cad525e6d9c4','8bbda08698cb4aa696583ec7c14b520b','01393d419a31a96d3e55d636','65714ac5a2ed3b826eda8627');
INSERT INTO "perdure_links" VALUES('c14039e24e0be868da143a70','8bbda08698cb4aa696583ec7c14b520b','8649c01a4359cad525e6d9c4','94b9521c08ccd44261052ed4');
INSERT INTO "perdure_links" VALUES('d78512006bc22ff8c1e1ffea','8bbda08698cb4aa696583ec7c14b520b','c14039e24e0be868da143a70','08357d7fb0482e854e2008ee');
INSERT INTO "perdure_links" VALUES('85c77edf0325e9ee3b07886c','bb05a6320bef4691ad98523bb2448300',NULL,'bc8180827ecbf38a89726358');
INSERT INTO "perdure_links" VALUES('cfdd2532e9fae59e362d3d32','bb05a6320bef4691ad98523bb2448300','85c77edf0325e9ee3b07886c','b6c18041d08ce4016c427e8d');
INSERT INTO "perdure_links" VALUES('b902cef3bda0d3d7618e9766','bb05a6320bef4691ad98523bb2448300',NULL,'53e0d04f8484ec4445d502ce');
INSERT INTO "perdure_links" VALUES('befdea79206b3e2ac15a47b3','bb05a6320bef4691ad98523bb2448300','b902cef3bda0d3d7618e9766','8257837664ce0a64552c0625');
INSERT INTO "perdure_links" VALUES('691ee52c21ad0ef594bfe571','bb05a6320bef4691ad98523bb2448300','cfdd2532e9fae59e362d3d32','da9e5546d935d9a7ee07c309');
INSERT INTO "perdure_links" VALUES('181f00349198b157bffba2f7','bb05a6320bef4691ad98523bb2448300','691ee52c21ad0ef594bfe571','03a97a8a46516e75c141bf13');
INSERT INTO "perdure_links" VALUES('7dae28341820efd6338fc0a6','119f173861cb4ff39c1268baa4a24b85',NULL,'4c5fbe75379b4abdf345e773');
INSERT INTO "perdure_links" VALUES('51fe8b368629f5e767c5740d','119f173861cb4ff39c1268baa4a24b85','7dae28341820efd6338fc0a6','01ed05c1a34f46cd91c983b5');
INSERT INTO "perdure_links" VALUES('1827f744fb515a8bf97238bc','119f173861cb4ff39c1268baa4a24b85',NULL,'812f8f51c4228b17c81a489b');
INSERT INTO "perdure_links" VALUES('50ae23ee7980267131437d9d','119f173861cb4ff39c1268baa4a24b85','1827f744fb515a8bf97238bc','7c39b91549b057350b74f7b5');
INSERT INTO "perdure_links" VALUES('d75c6c305cd2278d95f67d3d','07dbd6b6089c4d43b116fb020d733b83',NULL,'2a1fc76567cd3565b3e1ffab');
INSERT INTO "perdure_links" VALUES('71e781bdabe0c8aa7789913c','07dbd6b6089c4d43b116fb020d733b83','d75c6c305cd2278d95f67d3d','71bd8617a754701c621eb9b8');
CREATE TABLE perdure_memories (
	id VARCHAR(24) NOT NULL, 
	user VARCHAR(200) NOT NULL, 
	kind VARCHAR(16) NOT NULL, 
	source TEXT NOT NULL, 
	text TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	embedder VARCHAR(200) NOT NULL, 
	vector BLOB NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE perdure_replies (
	"key" VARCHAR(64) NOT NULL, 
	user VARCHAR(200) NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	body TEXT, 
	PRIMARY KEY ("key")
);
CREATE TABLE perdure_runs (
	uuid VARCHAR(32) NOT NULL, 
	id VARCHAR(200) NOT NULL, 
	agent VARCHAR(200) NOT NULL, 
	user VARCHAR(200) NOT NULL, 
	session VARCHAR(200), 
	model VARCHAR(200), 
	parent VARCHAR(32), 
	trace VARCHAR(200), 
	input VARCHAR(24) NOT NULL, 
	start TEXT, 
	created_at DOUBLE NOT NULL, 
	ended_at DOUBLE, 
	status VARCHAR(16) NOT NULL, 
	reason TEXT, 
	result VARCHAR(24), 
	unread TEXT, 
	head VARCHAR(24), 
	execution VARCHAR(64), 
	step INTEGER NOT NULL, 
	floor INTEGER NOT NULL, 
	clock INTEGER NOT NULL, 
	PRIMARY KEY (uuid), 
	UNIQUE (id)
);
INSERT INTO "perdure_runs" VALUES('2b9f314092b446978d4edf6b4282bb14','failed','clerk','default',NULL,NULL,NULL,NULL,'5232687c617d3a90241a14ff','{"place": "a03d24f0309c5631efb37ed3", "opening": true}',1.79820583498583602905e+09,1.79820584544494104384e+09,'failed','"broke"',NULL,'[]','d4fe85cf64acc8561cd483bf','01a2ad6b-9223-72c1-81a1-ad1a256656a4',10,9,18);
INSERT INTO "perdure_runs" VALUES('7984b26f1ed4455d875a37fbd2141d46','approval','clerk','default',NULL,NULL,NULL,NULL,'83fed24d623f9fc2f0c22e92','{"place": "7e5cb21dab3a4102575b36d1", "opening": true}',1.79820584591712307929e+09,NULL,'running','null',NULL,'[]','3477497f4b6bcdb5314031ae','01a2ad6b-b1c9-7f1a-9f97-0e7127ee3de8',3,0,5);
INSERT INTO "perdure_runs" VALUES('401741be7e3644068ba168aa34280254','branch','boss','default',NULL,NULL,NULL,NULL,'dec3ea0277ad23ac608ee177','{"place": "b86fa55c294d8301f4c694af", "opening": true}',1.79820584670088696481e+09,NULL,'running','null',NULL,'[]','5abe465125960d16c1ded0b4','01a2ad6b-b4cd-7ab5-b488-8825161c776b',3,0,10);
INSERT INTO "perdure_runs" VALUES('2c4e4f11aac046fba1ca27b8c460e30d','turn','clerk','default','chat',NULL,NULL,NULL,'75c0b64bce041ae4bcd65c94','{"place": "763c4c60c15dbee97cd3f034", "base": 0, "head": null, "storage": null, "steps": 0, "opening": true, "progress": null, "result": null}',1798205849.9052,1.79820585171741795542e+09,'succeeded','null','6188d4342e5dfaa632b5d3e0','[]','7198e4b113234cffee5233d3','01a2ad6b-c259-733d-a8af-b18cc4e059af',7,0,13);
INSERT INTO "perdure_runs" VALUES('22756c5aecfb411a9a319ded7c0ca580','continued','clerk','default',NULL,NULL,NULL,NULL,'c9aa57f44a7e78dcbed58176','{"place": "171b80502e0d3172e2a55ca3", "opening": true}',1.79820585210117793082e+09,NULL,'running','null',NULL,'[]','9888c692586c7b69881909eb','80f7b063-ff8b-4f2a-b905-9a5aeeb72e00',5,0,9);
INSERT INTO "perdure_runs" VALUES('8bbda08698cb4aa696583ec7c14b520b','approved','clerk','default',NULL,NULL,NULL,NULL,'60089c2581f82878edea5297','{"place": "0fbc836a331caebbdb81dd35", "opening": true}',1.79820585444233703616e+09,1.79820585627588105199e+09,'succeeded','null','c526ee3fc2d2269c955abee4','[]','d78512006bc22ff8c1e1ffea','01a2ad6b-d304-7ed0-8a51-6fe0f32bc9e8',6,0,12);
INSERT INTO "perdure_runs" VALUES('bb05a6320bef4691ad98523bb2448300','cancelled','boss','default',NULL,NULL,NULL,NULL,'e0dcd0632949e747ce9607ea','{"place": "c07580af6b10e51674ff1f06", "opening": true}',1.79820585650240588192e+09,1.79820586103424310685e+09,'cancelled','null',NULL,'[]','181f00349198b157bffba2f7','01a2ad6b-db32-76ca-9caf-176f0dac6c0d',6,5,12);
INSERT INTO "perdure_runs" VALUES('119f173861cb4ff39c1268baa4a24b85','rolled-back','clerk','default',NULL,NULL,NULL,NULL,'da36215de441f5fccd5d7a7b','{"place": "d31b6423961de726769d0759", "opening": true}',1.79820586133027696604e+09,NULL,'running','null',NULL,'[]','50ae23ee7980267131437d9d','01a2ad6b-edfe-7808-aacb-c84a568050d2',10,6,14);
INSERT INTO "perdure_runs" VALUES('07dbd6b6089c4d43b116fb020d733b83','unknown','clerk','default',NULL,NULL,NULL,NULL,'6c6e0e0adb130b994d08897d','{"place": "0b3862e839d805e95c7b0fa0", "opening": true}',1.79820586487662196161e+09,NULL,'running','null',NULL,'[]','71e781bdabe0c8aa7789913c','01a2ad6b-fbe1-7812-b3d4-9d3dce7a6bad',3,0,7);
CREATE TABLE perdure_values (
	id VARCHAR(24) NOT NULL, 
	run VARCHAR(32) NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "perdure_values" VALUES('5232687c617d3a90241a14ff','2b9f314092b446978d4edf6b4282bb14','"pay a & mail b; fail broke"');
INSERT INTO "perdure_values" VALUES('a03d24f0309c5631efb37ed3','2b9f314092b446978d4edf6b4282bb14','{"frames":[{"name":"clerk","input":"5232687c617d3a90241a14ff","visit":"0"}]}');
INSERT INTO "perdure_values" VALUES('51f22c78113dd72891132e6f','2b9f314092b446978d4edf6b4282bb14','{"text":"pay a & mail b; fail broke","at":"2026-12-25T13:37:20.860235Z","role":"user","kind":"task","attachments":[]}');
INSERT INTO "perdure_values" VALUES('7ba25ce4c7e550ae72ea8ec9','2b9f314092b446978d4edf6b4282bb14','{"what":"a"}');
INSERT INTO "perdure_values" VALUES('776bf501f084ee47df6132e5','2b9f314092b446978d4edf6b4282bb14','{"what":"b"}');
INSERT INTO "perdure_values" VALUES('212b34d3f13992fd8bad7444','2b9f314092b446978d4edf6b4282bb14','{"text":"","at":"2026-12-25T13:37:21.718846Z","role":"assistant","calls":[{"id":"737d95ea9","name":"pay","arguments":"{\"what\":\"a\"}"},{"id":"24758a4be","name":"mail","arguments":"{\"what\":\"b\"}"}]}');
INSERT INTO "perdure_values" VALUES('0501101d114503cb3f0d098e','2b9f314092b446978d4edf6b4282bb14','{"text":"paid a","at":"2026-12-25T13:37:22.894160Z","role":"tool","call_id":"737d95ea9","name":"pay","is_error":false,"attachments":[]}');
INSERT INTO "perdure_values" VALUES('11e304f8ec176285ee14d463','2b9f314092b446978d4edf6b4282bb14','{"text":"mailed b","at":"2026-12-25T13:37:23.246894Z","role":"tool","call_id":"24758a4be","name":"mail","is_error":false,"attachments":[]}');
INSERT INTO "perdure_values" VALUES('1c5751f95538dbe31f6dfed4','2b9f314092b446978d4edf6b4282bb14','{"what":"broke"}');
INSERT INTO "perdure_values" VALUES('974c97b0424bac6ab776f8cd','2b9f314092b446978d4edf6b4282bb14','{"text":"","at":"2026-12-25T13:37:23.574902Z","role":"assistant","calls":[{"id":"ffbbe4ecd","name":"fail","arguments":"{\"what\":\"broke\"}"}]}');
INSERT INTO "perdure_values" VALUES('dbd68e759650ba0fd61a7a76','2b9f314092b446978d4edf6b4282bb14','"broke"');
INSERT INTO "perdure_values" VALUES('517a1c1ef7384af21b51a1d3','2b9f314092b446978d4edf6b4282bb14','{"text":"broke","at":"2026-12-25T13:37:24.087273Z","role":"tool","call_id":"ffbbe4ecd","name":"fail","is_error":true,"attachments":[]}');
INSERT INTO "perdure_values" VALUES('d2bfe5b0ea9600be167c827f','2b9f314092b446978d4edf6b4282bb14','{"text":"[This turn failed. broke]","at":"2026-12-25T13:37:25.444317Z","role":"user","kind":"note","attachments":[]}');
INSERT INTO "perdure_values" VALUES('544ea602b1d91d71f6e446de','2b9f314092b446978d4edf6b4282bb14','{"text":"[These calls were undone: pay({\"what\": \"a\"})]","at":"2026-12-25T13:37:25.444639Z","role":"user","kind":"note","attachments":[]}');
INSERT INTO "perdure_values" VALUES('2a1b83f4c9452b1ddb5e7e04','2b9f314092b446978d4edf6b4282bb14','{"text":"[These calls took effect, and they stand: mail({\"what\": \"b\"})]","at":"2026-12-25T13:37:25.444801Z","role":"user","kind":"note","attachments":[]}');
INSERT INTO "perdure_values" VALUES('83fed24d623f9fc2f0c22e92','7984b26f1ed4455d875a37fbd2141d46','"wire c"');
INSERT INTO "perdure_values" VALUES('7e5cb21dab3a4102575b36d1','7984b26f1ed4455d875a37fbd2141d46','{"frames":[{"name":"clerk","input":"83fed24d623f9fc2f0c22e92","visit":"0"}]}');
INSERT INTO "perdure_values" VALUES('1184304380ae8827218e1fa7','7984b26f1ed4455d875a37fbd2141d46','{"text":"wire c","at":"2026-12-25T13:37:26.173574Z","role":"user","kind":"task","attachments":[]}');
INSERT INTO "perdure_values" VALUES('f8f184142183f47576a8b7d5','7984b26f1ed4455d875a37fbd2141d46','{"what":"c"}');
INSERT INTO "perdure_values" VALUES('93e3bab524700d03f8938bb9','7984b26f1ed4455d875a37fbd2141d46','"Approve wire with {\"what\": \"c\"}?"');
INSERT INTO "perdure_values" VALUES('431de9c07be9789d6c171f2d','7984b26f1ed4455d875a37fbd2141d46','{"text":"","at":"2026-12-25T13:37:26.437567Z","role":"assistant","calls":[{"id":"b222036e2","name":"wire","arguments":"{\"what\":\"c\"}"}]}');
INSERT INTO "perdure_values" VALUES('dec3ea0277ad23ac608ee177','401741be7e3644068ba168aa34280254','"pay d & ask more"');
INSERT INTO "perdure_values" VALUES('b86fa55c294d8301f4c694af','401741be7e3644068ba168aa34280254','{"frames":[{"name":"boss","input":"dec3ea0277ad23ac608ee177","visit":"0"}]}');
INSERT INTO "perdure_values" VALUES('58195fb85269ebb95151fc7b','401741be7e3644068ba168aa34280254','{"text":"pay d & ask more","at":"2026-12-25T13:37:27.035382Z","role":"user","kind":"task","attachments":[]}');
INSERT INTO "perdure_values" VALUES('d601b8d3bb6c8b15531f1f7f','401741be7e3644068ba168aa34280254','{"frames":[{"name":"boss","input":"dec3ea0277ad23ac608ee177","position":"clerk","visit":"0"},{"name":"clerk","input":"dec3ea0277ad23ac608ee177","position":"clerk","visit":"0","since":"2026-12-25T13:37:27.294583Z"},{"name":"clerk","input":"dec3ea0277ad23ac608ee177","visit":"2-0-401741","since":"2026-12-25T13:37:27.294723Z"}]}');
INSERT INTO "perdure_values" VALUES('cb7851d7a4ef206369172764','401741be7e3644068ba168aa34280254','{"text":"","at":"2026-12-25T13:37:27.295003Z","role":"assistant","calls":[{"id":"d8e3ae7b7","name":"clerk","arguments":"{\"input\":\"pay d & ask more\"}"}]}');
INSERT INTO "perdure_values" VALUES('1be3b975a766bfdc384d0e71','401741be7e3644068ba168aa34280254','{"text":"pay d & ask more","at":"2026-12-25T13:37:27.931914Z","role":"user","kind":"task","attachments":[]}');
INSERT INTO "perdure_values" VALUES('baf587f92ea7a3adeaee0c43','401741be7e3644068ba168aa34280254','{"what":"d"}');
INSERT INTO "perdure_values" VALUES('86f1c383e469e501253c022a','401741be7e3644068ba168aa34280254','"more"');
INSERT INTO "perdure_values" VALUES('68685c8cbf52e8874687a9b3','401741be7e3644068ba168aa34280254','{"text":"","at":"2026-12-25T13:37:28.163641Z","role":"assistant","calls":[{"id":"fac0e3f65","name":"pay","arguments":"{\"what\":\"d\"}"},{"id":"43bbe683e","name":"ask_user","arguments":"{\"question\":\"more\"}"}]}');
INSERT INTO "perdure_values" VALUES('979d426d2d31f061081d3e00','401741be7e3644068ba168aa34280254','{"text":"paid d","at":"2026-12-25T13:37:28.511386Z","role":"tool","call_id":"fac0e3f65","name":"pay","is_error":false,"attachments":[]}');
INSERT INTO "perdure_values" VALUES('75c0b64bce041ae4bcd65c94','2c4e4f11aac046fba1ca27b8c460e30d','"look e & look f"');
INSERT INTO "perdure_values" VALUES('763c4c60c15dbee97cd3f034','2c4e4f11aac046fba1ca27b8c460e30d','{"frames":[{"name":"clerk","input":"75c0b64bce041ae4bcd65c94","visit":"0"}]}');
INSERT INTO "perdure_values" VALUES('27ac5c2cc76682dfa8335d5e','2c4e4f11aac046fba1ca27b8c460e30d','{"text":"look e & look f","at":"2026-12-25T13:37:30.566110Z","role":"user","kind":"task","attachments":[]}');
INSERT INTO "perdure_values" VALUES('62ee8b94c0e383cc71f808c2','2c4e4f11aac046fba1ca27b8c460e30d','{"what":"e"}');
INSERT INTO "perdure_values" VALUES('892060be3709e59fc038563b','2c4e4f11aac046fba1ca27b8c460e30d','{"what":"f"}');
INSERT INTO "perdure_values" VALUES('5cbb24b8fc5469769a6fe62c','2c4e4f11aac046fba1ca27b8c460e30d','{"text":"","at":"2026-12-25T13:37:30.862898Z","role":"assistant","calls":[{"id":"0486ec49d","name":"look","arguments":"{\"what\":\"e\"}"},{"id":"40498e8a2","name":"look","arguments":"{\"what\":\"f\"}"}]}');
INSERT INTO "perdure_values" VALUES('7bcf21be7174dc4eedf00f35','2c4e4f11aac046fba1ca27b8c460e30d','{"text":"saw e","at":"2026-12-25T13:37:31.086404Z","role":"tool","call_id":"0486ec49d","name":"look","is_error":false,"attachments":[]}');
INSERT INTO "perdure_values" VALUES('8999eb3b25004df798c851ea','2c4e4f11aac046fba1ca27b8c460e30d','{"text":"saw f","at":"2026-12-25T13:37:31.102899Z","role":"tool","call_id":"40498e8a2","name":"look","is_error":false,"attachments":[]}');
INSERT INTO "perdure_values" VALUES('e3b14f34949a1174cdb54ace','2c4e4f11aac046fba1ca27b8c460e30d','{"text":"done","at":"2026-12-25T13:37:31.421203Z","role":"assistant","calls":[]}');
INSERT INTO "perdure_values" VALUES('6188d4342e5dfaa632b5d3e0','2c4e4f11aac046fba1ca27b8c460e30d','"done"');
INSERT INTO "perdure_values" VALUES('c9aa57f44a7e78dcbed58176','22756c5aecfb411a9a319ded7c0ca580','"book g; ask more; pay h"');
INSERT INTO "perdure_values" VALUES('171b80502e0d3172e2a55ca3','22756c5aecfb411a9a319ded7c0ca580','{"frames":[{"name":"clerk","input":"c9aa57f44a7e78dcbed58176","visit":"0"}]}');
INSERT INTO "perdure_values" VALUES('79191cc6e7f4069cc3b4bd6c','22756c5aecfb411a9a319ded7c0ca580','{"text":"book g; ask more; pay h","at":"2026-12-25T13:37:32.416805Z","role":"user","kind":"task","attachments":[]}');
INSERT INTO "perdure_values" VALUES('bfd7ee88d633b63f3c8f4a90','22756c5aecfb411a9a319ded7c0ca580','{"what":"g"}');
INSERT INTO "perdure_values" VALUES('0a5a60887988fd3b6e1a558f','22756c5aecfb411a9a319ded7c0ca580','{"text":"","at":"2026-12-25T13:37:32.600759Z","role":"assistant","calls":[{"id":"438c0504f","name":"book","arguments":"{\"what\":\"g\"}"}]}');
INSERT INTO "perdure_values" VALUES('de49ad14c1fa4d31d6aeec15','22756c5aecfb411a9a319ded7c0ca580','{"text":"booked g","at":"2026-12-25T13:37:32.900902Z","role":"tool","call_id":"438c0504f","name":"book","is_error":false,"attachments":[]}');
INSERT INTO "perdure_values" VALUES('cbd7f0110493609b89aefdbc','22756c5aecfb411a9a319ded7c0ca580','"more"');
INSERT INTO "perdure_values" VALUES('ff8dc00ab24b01d0aa471ef2','22756c5aecfb411a9a319ded7c0ca580','{"text":"","at":"2026-12-25T13:37:34.169867Z","role":"assistant","calls":[{"id":"9d06304ba","name":"ask_user","arguments":"{\"question\":\"more\"}"}]}');
INSERT INTO "perdure_values" VALUES('60089c2581f82878edea5297','8bbda08698cb4aa696583ec7c14b520b','"wire i"');
INSERT INTO "perdure_values" VALUES('0fbc836a331caebbdb81dd35','8bbda08698cb4aa696583ec7c14b520b','{"frames":[{"name":"clerk","input":"60089c2581f82878edea5297","visit":"0"}]}');
INSERT INTO "perdure_values" VALUES('99a700ea93bbe0c014ad5bab','8bbda08698cb4aa696583ec7c14b520b','{"text":"wire i","at":"2026-12-25T13:37:34.647140Z","role":"user","kind":"task","attachments":[]}');
INSERT INTO "perdure_values" VALUES('a16da79e9d75e9a8056f2efc','8bbda08698cb4aa696583ec7c14b520b','{"what":"i"}');
INSERT INTO "perdure_values" VALUES('7b2855206c4f6f5a50f13690','8bbda08698cb4aa696583ec7c14b520b','"Approve wire with {\"what\": \"i\"}?"');
INSERT INTO "perdure_values" VALUES('65714ac5a2ed3b826eda8627','8bbda08698cb4aa696583ec7c14b520b','{"text":"","at":"2026-12-25T13:37:34.828422Z","role":"assistant","calls":[{"id":"6b36ba062","name":"wire","arguments":"{\"what\":\"i\"}"}]}');
INSERT INTO "perdure_values" VALUES('94b9521c08ccd44261052ed4','8bbda08698cb4aa696583ec7c14b520b','{"text":"wired i","at":"2026-12-25T13:37:35.561747Z","role":"tool","call_id":"6b36ba062","name":"wire","is_error":false,"attachments":[]}');
INSERT INTO "perdure_values" VALUES('08357d7fb0482e854e2008ee','8bbda08698cb4aa696583ec7c14b520b','{"text":"done","at":"2026-12-25T13:37:35.901818Z","role":"assistant","calls":[]}');
INSERT INTO "perdure_values" VALUES('c526ee3fc2d2269c955abee4','8bbda08698cb4aa696583ec7c14b520b','"done"');
INSERT INTO "perdure_values" VALUES('e0dcd0632949e747ce9607ea','bb05a6320bef4691ad98523bb2448300','"book j & ask more"');
INSERT INTO "perdure_values" VALUES('c07580af6b10e51674ff1f06','bb05a6320bef4691ad98523bb2448300','{"frames":[{"name":"boss","input":"e0dcd0632949e747ce9607ea","visit":"0"}]}');
INSERT INTO "perdure_values" VALUES('bc8180827ecbf38a89726358','bb05a6320bef4691ad98523bb2448300','{"text":"book j & ask more","at":"2026-12-25T13:37:36.761278Z","role":"user","kind":"task","attachments":[]}');
INSERT INTO "perdure_values" VALUES('d76e2b9258d8c3fa02422ff7','bb05a6320bef4691ad98523bb2448300','{"frames":[{"name":"boss","input":"e0dcd0632949e747ce9607ea","position":"clerk","visit":"0"},{"name":"clerk","input":"e0dcd0632949e747ce9607ea","position":"clerk","visit":"0","since":"2026-12-25T13:37:37.068000Z"},{"name":"clerk","input":"e0dcd0632949e747ce9607ea","visit":"2-0-bb05a6","since":"2026-12-25T13:37:37.068098Z"}]}');
INSERT INTO "perdure_values" VALUES('b6c18041d08ce4016c427e8d','bb05a6320bef4691ad98523bb2448300','{"text":"","at":"2026-12-25T13:37:37.068378Z","role":"assistant","calls":[{"id":"34f99d83e","name":"clerk","arguments":"{\"input\":\"book j & ask more\"}"}]}');
INSERT INTO "perdure_values" VALUES('53e0d04f8484ec4445d502ce','bb05a6320bef4691ad98523bb2448300','{"text":"book j & ask more","at":"2026-12-25T13:37:37.666476Z","role":"user","kind":"task","attachments":[]}');
INSERT INTO "perdure_values" VALUES('a6751a7a9979b0cf6a4ee803','bb05a6320bef4691ad98523bb2448300','{"what":"j"}');
INSERT INTO "perdure_values" VALUES('75c4f465b83ce0b445182eb0','bb05a6320bef4691ad98523bb2448300','"more"');
INSERT INTO "perdure_values" VALUES('8257837664ce0a64552c0625','bb05a6320bef4691ad98523bb2448300','{"text":"","at":"2026-12-25T13:37:37.883899Z","role":"assistant","calls":[{"id":"eac760d48","name":"book","arguments":"{\"what\":\"j\"}"},{"id":"c4e53441c","name":"ask_user","arguments":"{\"question\":\"more\"}"}]}');
INSERT INTO "perdure_values" VALUES('8c3e211876bf0a3eeda41b25','bb05a6320bef4691ad98523bb2448300','{"text":"booked j","at":"2026-12-25T13:37:38.219067Z","role":"tool","call_id":"eac760d48","name":"book","is_error":false,"attachments":[]}');
INSERT INTO "perdure_values" VALUES('da9e5546d935d9a7ee07c309','bb05a6320bef4691ad98523bb2448300','{"text":"[This turn cancelled.]","at":"2026-12-25T13:37:41.033810Z","role":"user","kind":"note","attachments":[]}');
INSERT INTO "perdure_values" VALUES('03a97a8a46516e75c141bf13','bb05a6320bef4691ad98523bb2448300','{"text":"[These calls were undone: book({\"what\": \"j\"})]","at":"2026-12-25T13:37:41.034026Z","role":"user","kind":"note","attachments":[]}');
INSERT INTO "perdure_values" VALUES('da36215de441f5fccd5d7a7b','119f173861cb4ff39c1268baa4a24b85','"pay k & ask more"');
INSERT INTO "perdure_values" VALUES('d31b6423961de726769d0759','119f173861cb4ff39c1268baa4a24b85','{"frames":[{"name":"clerk","input":"da36215de441f5fccd5d7a7b","visit":"0"}]}');
INSERT INTO "perdure_values" VALUES('4c5fbe75379b4abdf345e773','119f173861cb4ff39c1268baa4a24b85','{"text":"pay k & ask more","at":"2026-12-25T13:37:41.561709Z","role":"user","kind":"task","attachments":[]}');
INSERT INTO "perdure_values" VALUES('5ca688da7c156e70db4d1051','119f173861cb4ff39c1268baa4a24b85','{"what":"k"}');
INSERT INTO "perdure_values" VALUES('acd07ccd7a181a4316f2a43d','119f173861cb4ff39c1268baa4a24b85','"more"');
INSERT INTO "perdure_values" VALUES('01ed05c1a34f46cd91c983b5','119f173861cb4ff39c1268baa4a24b85','{"text":"","at":"2026-12-25T13:37:41.791394Z","role":"assistant","calls":[{"id":"2b7bcc66a","name":"pay","arguments":"{\"what\":\"k\"}"},{"id":"d7f01a730","name":"ask_user","arguments":"{\"question\":\"more\"}"}]}');
INSERT INTO "perdure_values" VALUES('db3b8119098f9cf92a6bfdb4','119f173861cb4ff39c1268baa4a24b85','{"text":"paid k","at":"2026-12-25T13:37:42.178479Z","role":"tool","call_id":"2b7bcc66a","name":"pay","is_error":false,"attachments":[]}');
INSERT INTO "perdure_values" VALUES('812f8f51c4228b17c81a489b','119f173861cb4ff39c1268baa4a24b85','{"text":"pay k & ask more","at":"2026-12-25T13:37:43.925926Z","role":"user","kind":"task","attachments":[]}');
INSERT INTO "perdure_values" VALUES('7c39b91549b057350b74f7b5','119f173861cb4ff39c1268baa4a24b85','{"text":"","at":"2026-12-25T13:37:44.186688Z","role":"assistant","calls":[{"id":"49bc84594","name":"pay","arguments":"{\"what\":\"k\"}"},{"id":"f100c0968","name":"ask_user","arguments":"{\"question\":\"more\"}"}]}');
INSERT INTO "perdure_values" VALUES('947735d5f8ae0f02dfe31ea7','119f173861cb4ff39c1268baa4a24b85','{"text":"paid k","at":"2026-12-25T13:37:44.530535Z","role":"tool","call_id":"49bc84594","name":"pay","is_error":false,"attachments":[]}');
INSERT INTO "perdure_values" VALUES('6c6e0e0adb130b994d08897d','07dbd6b6089c4d43b116fb020d733b83','"pay l"');
INSERT INTO "perdure_values" VALUES('0b3862e839d805e95c7b0fa0','07dbd6b6089c4d43b116fb020d733b83','{"frames":[{"name":"clerk","input":"6c6e0e0adb130b994d08897d","visit":"0"}]}');
INSERT INTO "perdure_values" VALUES('2a1fc76567cd3565b3e1ffab','07dbd6b6089c4d43b116fb020d733b83','{"text":"pay l","at":"2026-12-25T13:37:45.164503Z","role":"user","kind":"task","attachments":[]}');
INSERT INTO "perdure_values" VALUES('cb3d0acf871fcbabfa655ed8','07dbd6b6089c4d43b116fb020d733b83','{"what":"l"}');
INSERT INTO "perdure_values" VALUES('71bd8617a754701c621eb9b8','07dbd6b6089c4d43b116fb020d733b83','{"text":"","at":"2026-12-25T13:37:45.537714Z","role":"assistant","calls":[{"id":"fbf0cf859","name":"pay","arguments":"{\"what\":\"l\"}"}]}');
CREATE TABLE perdure_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT perdure_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "perdure_version" VALUES('0002');
CREATE TABLE perdure_writes (
	run VARCHAR(32) NOT NULL, 
	step VARCHAR(200) NOT NULL, 
	root_step INTEGER NOT NULL, 
	sequence INTEGER NOT NULL, 
	tool VARCHAR(200) NOT NULL, 
	place VARCHAR(24) NOT NULL, 
	arguments TEXT, 
	state VARCHAR(16) NOT NULL, 
	attempt INTEGER NOT NULL, 
	in_doubt BOOLEAN NOT NULL, 
	idempotent BOOLEAN NOT NULL, 
	storage VARCHAR(24), 
	receipt TEXT, 
	revoked_at INTEGER, 
	PRIMARY KEY (run, step)
);
INSERT INTO "perdure_writes" VALUES('2b9f314092b446978d4edf6b4282bb14','3',3,7,'pay','a03d24f0309c5631efb37ed3','{"what": "a"}','undone',1,0,0,NULL,'{"result": "paid a", "refusal": null, "failure": null, "storage": null, "label": null}',8);
INSERT INTO "perdure_writes" VALUES('2b9f314092b446978d4edf6b4282bb14','4',4,9,'mail','a03d24f0309c5631efb37ed3','{"what": "b"}','standing',1,0,0,NULL,'{"result": "mailed b", "refusal": null, "failure": null, "storage": null, "label": null}',8);
INSERT INTO "perdure_writes" VALUES('401741be7e3644068ba168aa34280254','3.3',3,9,'pay','d601b8d3bb6c8b15531f1f7f','{"what": "d"}','done',1,0,0,NULL,'{"result": "paid d", "refusal": null, "failure": null, "storage": null, "label": null}',NULL);
INSERT INTO "perdure_writes" VALUES('22756c5aecfb411a9a319ded7c0ca580','3',3,6,'book','171b80502e0d3172e2a55ca3','{"what": "g"}','done',1,0,1,NULL,'{"result": "booked g", "refusal": null, "failure": null, "storage": null, "label": null}',NULL);
INSERT INTO "perdure_writes" VALUES('8bbda08698cb4aa696583ec7c14b520b','3',3,6,'wire','0fbc836a331caebbdb81dd35','{"what": "i"}','done',1,0,0,NULL,'{"result": "wired i", "refusal": null, "failure": null, "storage": null, "label": null}',NULL);
INSERT INTO "perdure_writes" VALUES('bb05a6320bef4691ad98523bb2448300','3.3',3,9,'book','d76e2b9258d8c3fa02422ff7','{"what": "j"}','undone',1,0,1,NULL,'{"result": "booked j", "refusal": null, "failure": null, "storage": null, "label": null}',4);
INSERT INTO "perdure_writes" VALUES('119f173861cb4ff39c1268baa4a24b85','3',3,6,'pay','d31b6423961de726769d0759','{"what": "k"}','undone',1,0,0,NULL,'{"result": "paid k", "refusal": null, "failure": null, "storage": null, "label": null}',5);
INSERT INTO "perdure_writes" VALUES('119f173861cb4ff39c1268baa4a24b85','9',9,13,'pay','d31b6423961de726769d0759','{"what": "k"}','done',1,0,0,NULL,'{"result": "paid k", "refusal": null, "failure": null, "storage": null, "label": null}',NULL);
INSERT INTO "perdure_writes" VALUES('07dbd6b6089c4d43b116fb020d733b83','3',3,6,'pay','0b3862e839d805e95c7b0fa0','{"what": "l"}','unknown',1,0,0,NULL,'null',NULL);
CREATE INDEX ix_perdure_charges_run ON perdure_charges (run);
CREATE INDEX ix_perdure_events_kind ON perdure_events (kind);
CREATE INDEX ix_perdure_links_run ON perdure_links (run);
CREATE INDEX ix_perdure_replies_expires_at ON perdure_replies (expires_at);
CREATE INDEX ix_perdure_replies_user ON perdure_replies (user);
CREATE INDEX ix_perdure_runs_created_at ON perdure_runs (created_at);
CREATE INDEX ix_perdure_runs_parent ON perdure_runs (parent);
CREATE INDEX ix_perdure_runs_session ON perdure_runs (user, session, created_at);
CREATE INDEX ix_perdure_values_run ON perdure_values (run);
CREATE INDEX ix_perdure_memories_user ON perdure_memories (user);
COMMIT;
