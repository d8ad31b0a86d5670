"""A project with a semantic store, and no `auth`."""

from langgraph.config import get_store

TOPICS = (("pizza", "pasta", "food"), ("dog", "cat", "pet"), ("rain", "sun", "weather"))


async def embed(texts):
    if "fail" in texts:
        raise ConnectionError("The model is away.")
    return [[sum(map(text.count, words)) for words in TOPICS] for text in texts]


def use_store(folder: str, keep: list[str], query: str) -> dict:
    store = get_store()
    for text in keep:
        store.put((folder,), text, {"text": text})
    return {"found": [item.key for item in store.search((folder,), query=query, limit=1)]}
