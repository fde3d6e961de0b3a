"""OAuth 2: signing in once, and keeping an access token fresh from then on."""
