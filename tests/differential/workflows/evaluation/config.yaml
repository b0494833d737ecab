flag: 0
nested: {list: [1, 2]}
