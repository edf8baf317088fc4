# Windows of `steps` rows in `size` lanes, with the state carried from one window to the next.
strategy: stateful
