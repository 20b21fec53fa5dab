"""The model: a `/v1/rerank` service at OPENAI_BASE_URL."""

import json
import os
import urllib.request


def rerank(query: str, documents: list[str]) -> list[float]:
    """How well each document answers the query, in the order given."""
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"].rstrip("/") + "/rerank",
        data=json.dumps({"query": query, "documents": documents}).encode(),
        headers={
            "Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY', '')}",
            "Content-Type": "application/json",
        },
    )
    with urllib.request.urlopen(request) as response:
        results = json.load(response)["results"]
    return [result["relevance_score"] for result in sorted(results, key=lambda result: result["index"])]
