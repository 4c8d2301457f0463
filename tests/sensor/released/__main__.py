import gzip
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.certifier.backbones import tiny_backbone
from tests.certifier.traffic import corpus_in

LISTS = ("flows", "alerts", "incidents", "activity")


def write(folder, scratch, model=None):
    def flowcert(*arguments):
        command = [sys.executable, "-c", "from sensor.cli import main; main()", *map(str, arguments)]
        return subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.PIPE, text=True).stdout

    corpus = corpus_in(scratch)
    if model:
        shutil.copytree(model, scratch / "model")
    else:
        base = tiny_backbone(scratch / "base", "gpt2")
        flowcert("train", corpus, "-o", "trained", "--base", base, "--steps", 60)
        flowcert("models", "export", "trained", "-o", "model")
        shutil.copytree(scratch / "model", folder / "model")
    flowcert("ingest", "a-scan.pcap", "--model", "model")
    flowcert("triage", "escalate", 1, "--comment", "Seen")
    flowcert("mutes", "add", "--port", 1001, "--reason", "Expected")
    flowcert("db", "backup", "whole.db")
    folder.mkdir(exist_ok=True)
    (folder / "store.db.gz").write_bytes(gzip.compress((scratch / "whole.db").read_bytes()))
    for name in LISTS:
        (folder / f"{name}.jsonl").write_text(flowcert(name, "--format", "json"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        write(Path(sys.argv[1]), Path(temporary), *sys.argv[2:])
