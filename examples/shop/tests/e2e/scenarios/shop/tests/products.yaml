kind: Test
name: catalogue
spec:
  request: {http: {method: GET, url: "http://api:8000/products"}}
  expect: {http: {status: 200, body: {$length: 3}}}
---
kind: Test
name: search
spec:
  cases:
    - {name: any-case, q: TEA, found: [{sku: pot}, {sku: tea}]}
    - {name: two-words, q: green tea, found: [{sku: tea}]}
  request: {http: {method: GET, url: "http://api:8000/products?q={{ q }}"}}
  expect: {http: {status: 200, body_contains: "{{ found }}"}}
---
kind: Test
name: product
spec:
  request: {http: {method: GET, url: "http://api:8000/products/mug"}}
  expect: {http: {status: 200, body: {sku: mug, name: Stoneware mug, cents: 1200, in_stock: true}}}
---
kind: Test
name: unknown-product
spec:
  request: {http: {method: GET, url: "http://api:8000/products/spoon"}}
  expect: {http: {status: 404}}
