mod assign;
mod balance;
mod view;
