-- From a file to the terminal, with no broker:
--
--   leveret sql examples/eu_orders.sql

CREATE TABLE orders (id BIGINT, item STRING, quantity INT, region STRING)
  WITH (connector = 'file', path = 'examples/orders.jsonl');

SELECT id, quantity || ' x ' || item AS line FROM orders WHERE region = 'eu';
