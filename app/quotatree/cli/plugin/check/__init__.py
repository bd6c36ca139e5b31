"""`check`: will any quota refuse anything that these files cause?"""
