"""A server loop that keeps every response; the twin keeps the last few."""

import collections

from twins import FAULTY, lasting_steps


class Server:
    def __init__(self):
        self.log = [] if FAULTY else collections.deque(maxlen=20)

    def handle(self, number):
        body = bytes([number % 256]) * 400_000  # fault
        self.log.append((number, body))


server = Server()
for number in lasting_steps(300):
    server.handle(number)
