"""Two faults, for the reviewers to find."""


def orders_of(db, customer):
    return db.execute(f"SELECT total FROM orders WHERE customer = '{customer}'").fetchall()


def average(totals):
    return sum(totals) / len(totals)
