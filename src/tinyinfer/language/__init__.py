"""Language models: their files, their text, one decoder, and the scheduling of replies."""
