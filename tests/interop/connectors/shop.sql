CREATE TYPE order_state AS ENUM ('open', 'paid');
CREATE TABLE orders (
    id bigint PRIMARY KEY,
    code char(4),
    total numeric CHECK (total >= 0),
    state order_state,
    placed date,
    buyer uuid,
    tags text[],
    extra jsonb
);
CREATE ROLE clerk LOGIN PASSWORD :'password';
GRANT ALL ON orders TO clerk;
