ENTRY = """
import json, os, socket, subprocess, sys, traceback

def shell(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True)

def main(connection):
    names = globals() | {"connection": connection}
    for line in connection.makefile("r"):
        try:
            names["result"] = None
            exec(json.loads(line), names)
            answer = {"result": names["result"]}
        except Exception:
            answer = {"error": traceback.format_exc()}
        connection.sendall(json.dumps(answer).encode() + b"\\n")
"""
