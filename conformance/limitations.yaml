format: 1
limitations: []
