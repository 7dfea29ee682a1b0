import json
import shutil

from tests.plugins.prefix import traffic
from tests.support import needs

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RULES = "You are the support assistant of a furniture shop. Check the order before you promise anything."


def prepare(folder):
    (model := folder / "model").mkdir()
    shutil.copy(needs.hub_file(MODEL, "tokenizer.json"), model)
    (model / "chat_template.jinja").write_text(traffic.TEMPLATE)
    applications = {"shop": ["timestamp", "tool_order"], "desk": ["truncation"], "mail": []}
    traffic.write_log(folder / "requests.jsonl", traffic.records(applications, 200))
    (folder / "trace.jsonl").symlink_to(needs.shared_file("mooncake_conversation_trace.jsonl"))
    for name, time in (("first.txt", "09:15"), ("second.txt", "09:47")):
        (folder / name).write_text(f"Now: 2027-01-04 {time}. {RULES}")
    (folder / "processed.json").write_text(json.dumps([1, 2, 3, 4, 5, 6, 0, 0]))
    (folder / "new.json").write_text(json.dumps([3, 4, 5, 6, 7, 8]))
