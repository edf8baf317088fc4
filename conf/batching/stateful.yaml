# Windows of `steps` rows in `size` streams, with the state carried from one window to the next.
strategy: stateful
