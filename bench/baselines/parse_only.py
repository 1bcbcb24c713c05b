import json
import sys

with open(sys.argv[1], encoding="utf-8") as array, open(sys.argv[2], encoding="utf-8") as lines:
    expected, captured = json.load(array), [json.loads(line) for line in lines]
