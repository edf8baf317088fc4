# Examples of similar length together, with no padding.
strategy: bucketed
