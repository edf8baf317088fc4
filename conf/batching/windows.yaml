# Independent windows of `steps` rows, `size` to a batch. A row sees nothing outside its window.
strategy: windows
