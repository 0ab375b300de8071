import unittest

from cart import total


class Total(unittest.TestCase):
    def test_adds_the_prices(self):
        self.assertEqual(total([200, 300]), 500)
