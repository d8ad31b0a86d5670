from tests.support.fuzzing import server_errors


def test_an_end_users_generated_requests_get_no_server_error(sdk, stack):
    client = sdk("fuzzer")
    thread = client.threads.create()["thread_id"]
    client.runs.wait(thread, "shop", input={"messages": ["Hello"]})
    real = {
        "assistant_id": client.assistants.create("shop")["assistant_id"],
        "cron_id": client.crons.create("shop", schedule="0 0 1 7 *")["cron_id"],
        "namespace": "inner",
        "thread_id": thread,
        "run_id": client.runs.list(thread)[0]["run_id"],
        "checkpoint_id": client.threads.get_state(thread)["checkpoint_id"],
    }
    assert server_errors(stack.url, {"Authorization": "Bearer fuzzer"}, real, "shop") == []
