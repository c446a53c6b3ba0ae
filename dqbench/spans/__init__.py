"""The fast path that `hf:` and the reference models share.

tokens.py tokenises a dialogue once, windows.py cuts it to size, batches.py makes tensors, decode.py picks
the best span, and reader.py runs them in that order.

Shape letters, here and in `models`: B windows, T tokens, U utterances, K candidate starts, D hidden width.
"""
