"""OpenAI's protocol for a `LanguageModel`."""
