from colosight.main import main

main()
