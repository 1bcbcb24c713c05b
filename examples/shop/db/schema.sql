create table if not exists users (
    email text primary key,
    salt bytea not null,
    password bytea not null,
    confirmation uuid unique default gen_random_uuid(),  -- null once the address is confirmed
    avatar bytea
);

create table if not exists logins (
    token text primary key default gen_random_uuid(),
    email text not null references users
);

create table if not exists products (
    sku text primary key,
    name text not null,
    cents integer not null,
    in_stock boolean not null
);

create table if not exists orders (
    id serial primary key,
    email text not null references users,
    sku text not null references products,
    quantity integer not null,
    cents integer not null,
    state text not null check (state in ('paid', 'declined', 'cancelled')),
    charge text
);

create table if not exists outbox (
    id serial primary key,
    kind text not null,
    payload jsonb not null,
    due timestamptz not null default now()
);

insert into products values
    ('mug', 'Stoneware mug', 1200, true),
    ('pot', 'Iron teapot', 5400, false),
    ('tea', 'Green tea', 450, true)
on conflict do nothing;
