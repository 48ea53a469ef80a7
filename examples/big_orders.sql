-- From a queue to a queue. With `leveret broker` running:
--
--   leveret publish examples/orders.jsonl -q orders --declare
--   leveret queue declare big_orders
--   leveret sql examples/big_orders.sql --until-empty
--   leveret consume -q big_orders --until-empty

CREATE TABLE orders (id BIGINT NOT NULL, item STRING, quantity INT, cents BIGINT, region STRING)
  WITH (connector = 'rabbitmq', format = 'json', queue = 'orders');

CREATE TABLE big_orders (id BIGINT, item STRING, total DECIMAL(12, 2), region STRING)
  WITH (connector = 'rabbitmq', format = 'json', routing_key = 'big_orders');

INSERT INTO big_orders
SELECT id, item, CAST(quantity * cents AS DECIMAL(14, 2)) / 100, upper(region)
FROM orders
WHERE quantity * cents >= 10000;
