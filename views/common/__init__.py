"""Parts that every kind of source builds its views from."""
