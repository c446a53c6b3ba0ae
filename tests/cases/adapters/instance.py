from lib import Reader

model = Reader(2)
