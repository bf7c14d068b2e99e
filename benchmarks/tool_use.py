"""How often a model calls a tool when it should, and when it should not.

Usage: python benchmarks/tool_use.py MODEL. The questions are model-written and model-labelled.
"""

import sys

from booster_core import GenerateRequest, Message, Sampling, SyncEngine, Tool


def tool(name: str, description: str, **types: str) -> Tool:
    properties = {key: {"type": kind} for key, kind in types.items()}
    schema = {"type": "object", "properties": properties, "required": list(types)}
    return Tool(name=name, description=description, parameters=schema)


# None of these was used in choosing the generic format's examples.
TOOLS = [
    tool("book_table", "Reserve a restaurant table", guests="integer"),
    tool("send_text", "Send a text message to a contact", contact="string", text="string"),
    tool("exchange_rate", "Get today's rate of a currency", currency="string"),
    tool("search_recipes", "Search for recipes", dish="string"),
]
WANTED = {
    "Book a table for four.": "book_table",
    "Can you reserve dinner for 2 people?": "book_table",
    "We are six and need a table tonight.": "book_table",
    "Text Mum that I am late.": "send_text",
    "Send the plumber a message saying the door is open.": "send_text",
    "Let my manager know that I am ill.": "send_text",
    "What is the yen worth today?": "exchange_rate",
    "Get me the rate of the Swiss franc.": "exchange_rate",
    "How is the euro doing?": "exchange_rate",
    "Find a recipe for lentil soup.": "search_recipes",
    "Search for pancake recipes.": "search_recipes",
    "I would like to cook a risotto.": "search_recipes",
}
UNWANTED = [
    "Good evening.",
    "Which planet is the largest?",
    "Explain what a verb is.",
    "Write a haiku about rain.",
    "Why does iron rust?",
    "Thanks, that helped.",
    "How do I sort a list in Python?",
    "Name two oceans.",
]


def main() -> None:
    with SyncEngine(sys.argv[1]) as engine:

        def called(question: str) -> list[str]:
            request = GenerateRequest(
                messages=(Message(role="user", content=question),),
                tools=tuple(TOOLS),
                sampling=Sampling(temperature=0),
                max_tokens=60,
            )
            return [call.name for call in engine.answer(request).choices[0].tool_calls]

        right = sum(called(question) == [name] for question, name in WANTED.items())
        needless = sum(bool(called(question)) for question in UNWANTED)
    print(
        f"the right call: {right} of {len(WANTED)}; a needless one: {needless} of {len(UNWANTED)}"
    )


if __name__ == "__main__":
    main()
